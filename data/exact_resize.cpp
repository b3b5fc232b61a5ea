#include "data/exact_resize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

namespace qat {
namespace {

// Of 32 bits, 8 hold the pixel, one the sign and one the overshoot of the bicubic filter.
constexpr int kFractionBits = 22;
constexpr int32_t kOne = 1 << kFractionBits;
constexpr int32_t kHalf = kOne / 2;

// The bicubic filter is Keys' with a = -0.5.
double filter(Interpolation interpolation, double distance) {
  const double x = std::abs(distance);
  if (interpolation == Interpolation::kBilinear) return std::max(1 - x, 0.0);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? -0.5 * (((x - 5) * x + 8) * x - 4) : 0;
}

// One resized pixel as a weighted sum of consecutive source pixels.
struct Taps {
  int64_t first = 0;
  std::vector<int32_t> weights;
};

// For the resized pixels from `first` to `first + count` along one axis.
std::vector<Taps> axis_taps(int64_t source_size, int64_t resized_size, int64_t first, int64_t count,
                            Interpolation interpolation) {
  const double scale = static_cast<double>(source_size) / static_cast<double>(resized_size);
  // Stretching the filter when the image shrinks is what antialiases.
  const double stretch = std::max(scale, 1.0);
  const double reach = stretch * (interpolation == Interpolation::kBicubic ? 2 : 1);
  std::vector<Taps> axis(count);
  std::vector<double> weights;
  for (int64_t pixel = 0; pixel < count; ++pixel) {
    const double centre = (static_cast<double>(first + pixel) + 0.5) * scale;
    const int64_t begin = std::max<int64_t>(std::llround(centre - reach), 0);
    const int64_t end = std::min<int64_t>(std::llround(centre + reach), source_size);
    weights.clear();
    for (int64_t at = begin; at < end; ++at) {
      weights.push_back(filter(interpolation, (static_cast<double>(at) - centre + 0.5) / stretch));
    }
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    axis[pixel].first = begin;
    axis[pixel].weights.reserve(weights.size());
    for (const double weight : weights) {
      axis[pixel].weights.push_back(static_cast<int32_t>(std::lround(weight / total * kOne)));
    }
  }
  return axis;
}

uint8_t to_byte(int32_t sum) {
  return static_cast<uint8_t>(std::clamp((sum + kHalf) >> kFractionBits, 0, 255));
}

void resize_row(const uint8_t* source, const std::vector<Taps>& columns, uint8_t* result) {
  for (const Taps& taps : columns) {
    const uint8_t* pixel = source + taps.first * kImageChannels;
    std::array<int32_t, kImageChannels> sums = {};
    for (const int32_t weight : taps.weights) {
      sums[0] += weight * pixel[0];
      sums[1] += weight * pixel[1];
      sums[2] += weight * pixel[2];
      pixel += kImageChannels;
    }
    result = std::ranges::transform(sums, result, to_byte).out;
  }
}

}  // namespace

void exact_resize(const Image& source, ImageSize resized, const CropBox& window,
                  Interpolation interpolation, Image& result) {
  const std::vector<Taps> columns =
      axis_taps(source.extent().width, resized.width, window.left, window.width, interpolation);
  const std::vector<Taps> rows =
      axis_taps(source.extent().height, resized.height, window.top, window.height, interpolation);

  // Horizontally first, rounding to bytes in between, and only the rows that the window needs.
  const int64_t top = rows.front().first;
  const int64_t bottom = rows.back().first + std::ssize(rows.back().weights);
  Image band({.width = window.width, .height = bottom - top});
  for (int64_t y = top; y < bottom; ++y) resize_row(source.row(y), columns, band.row(y - top));

  result.reset({.width = window.width, .height = window.height});
  std::vector<int32_t> sums(band.row_bytes());
  for (int64_t y = 0; y < window.height; ++y) {
    std::ranges::fill(sums, 0);
    const uint8_t* value = band.row(rows[y].first - top);
    for (const int32_t weight : rows[y].weights) {
      for (int32_t& sum : sums) sum += weight * *value++;
    }
    std::ranges::transform(sums, result.row(y), to_byte);
  }
}

}  // namespace qat
