#include "data/loader/full_scale.h"

#include <algorithm>

#include "core/base/error.h"

namespace qat {
namespace {

constexpr int64_t kDimBelow = 1 << 14;
constexpr int64_t kSampleSize = 64;

}  // namespace

bool is_dim(const ImageHeader& header) {
  return header.wide_peak > 0 || (header.unscaled_peak > 0 && header.unscaled_peak < kDimBelow);
}

bool uses_sixteen_bits(const ImageFolder& images) {
  ImageReader reader;
  int64_t dim = 0;
  int64_t bright = 0;
  const int64_t count = std::min(images.size(), kSampleSize);
  for (int64_t at = 0; at < count; ++at) {
    try {
      const ImageHeader header = reader.open(images.file(at * images.size() / count));
      if (header.unscaled_peak > 0) ++(is_dim(header) ? dim : bright);
    } catch (const InputError&) {
      continue;  // It is reported when its turn comes.
    }
  }
  return bright >= std::max<int64_t>(dim, 1);
}

std::string ask_for_full_scale(const std::filesystem::path& file, const ImageHeader& header) {
  if (header.wide_peak > 0) {
    return fmt::format(
        "{}: its values reach {:.6g}, and the file does not say which is white. Set "
        "data.full_scale (in eval and check-data, --full-scale) to that, such as {}",
        file.string(), header.wide_peak,
        header.wide_peak < 1 ? "1 for a dark picture, or save the images with 1 as white"
                             : "255 or 65535");
  }
  return fmt::format(
      "{}: its 16-bit values reach only {}, and few images here go higher than 14 bits. Set "
      "data.full_scale (in eval and check-data, --full-scale) to the value that is white: 4095 "
      "for 12 bits, say, or 65535 if the pictures are that dark",
      file.string(), header.unscaled_peak);
}

}  // namespace qat
