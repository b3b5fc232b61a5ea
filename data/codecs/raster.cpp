#include "data/codecs/raster.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace qat {
namespace {

constexpr int kFlatTolerance = 4;

// The byte for each sample up to `white`, rounded as in Pillow.
std::vector<uint8_t> levels_up_to(int64_t white) {
  std::vector<uint8_t> levels(white + 1);
  for (int64_t sample = 0; sample <= white; ++sample) {
    const double share = static_cast<double>(sample) / static_cast<double>(white);
    levels[sample] = white == UINT16_MAX ? sample / 256 : std::lrint(share * UINT8_MAX);
  }
  return levels;
}

// The highest colour sample, leaving out the brightest thousandth of the pixels, among which a
// sensor's stuck pixels are.
int64_t peak_of(const Raster& raster) {
  const int64_t colours = raster.channels < kImageChannels ? 1 : kImageChannels;
  std::array<int64_t, UINT8_MAX + 1> counts = {};
  std::array<int64_t, UINT8_MAX + 1> peaks = {};
  for (int64_t at = 0; at < std::ssize(raster.samples); at += raster.channels) {
    const int64_t sample = *std::max_element(&raster.samples[at], &raster.samples[at] + colours);
    ++counts[sample / 256];
    peaks[sample / 256] = std::max(peaks[sample / 256], sample);
  }
  const int64_t pixels = raster.extent.width * raster.extent.height;
  int64_t spare = std::min(1 + pixels / 1000, pixels - 1);
  int64_t bin = UINT8_MAX;
  while (bin > 0 && (spare -= counts[bin]) >= 0) --bin;
  return peaks[bin];
}

// Draws the flat colour of `image` through the raster's alpha, as a viewer shows it: dark ink on
// white, and light ink on black. Does nothing if alpha is flat too.
void paint_alpha(const Raster& raster, Image& image) {
  const auto alpha = [&](int64_t pixel) {
    return raster.samples[(pixel + 1) * raster.channels - 1];
  };
  const int64_t pixels = raster.extent.width * raster.extent.height;
  int64_t pixel = 1;
  while (pixel < pixels && alpha(pixel) == alpha(0)) ++pixel;
  if (pixel == pixels) return;

  uint8_t* target = image.row(0);
  const std::array<int, kImageChannels> ink = {target[0], target[1], target[2]};
  const int paper = 2 * (ink[0] + ink[1] + ink[2]) < 3 * UINT8_MAX ? UINT8_MAX : 0;
  for (pixel = 0; pixel < pixels; ++pixel) {
    const double cover = std::min(alpha(pixel) / static_cast<double>(raster.maximum), 1.0);
    for (const int level : ink) *target++ = std::lrint(paper + (level - paper) * cover);
  }
}

}  // namespace

int64_t convert_to_rgb(const Raster& raster, int64_t full_scale, Image& image) {
  const bool is_scaled = full_scale != 0 && raster.maximum > UINT8_MAX && !raster.fills_range;
  const int64_t white = is_scaled ? std::min(full_scale, raster.maximum) : raster.maximum;
  const std::vector<uint8_t> levels = levels_up_to(white);
  const int64_t step = raster.channels < kImageChannels ? 0 : 1;
  image.reset(raster.extent);
  uint8_t* target = image.row(0);
  for (int64_t at = 0; at < std::ssize(raster.samples); at += raster.channels) {
    for (int64_t channel = 0; channel < kImageChannels; ++channel) {
      const int64_t sample = raster.samples[at + channel * step];
      *target++ = levels[std::min(sample, white)];
    }
  }
  if (raster.channels % 2 == 0 && is_flat(image)) paint_alpha(raster, image);
  const bool is_told = full_scale != 0 || raster.maximum < UINT16_MAX || raster.fills_range;
  return is_told ? 0 : peak_of(raster);
}

bool is_flat(const Image& image) {
  const uint8_t* bytes = image.row(0);
  for (int64_t at = 0; at < image.extent().height * image.row_bytes(); ++at) {
    if (std::abs(bytes[at] - bytes[at % kImageChannels]) > kFlatTolerance) return false;
  }
  return true;
}

}  // namespace qat
