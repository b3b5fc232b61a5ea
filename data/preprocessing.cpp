#include "data/preprocessing.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace qat {

std::array<uint8_t, kImageChannels> Preprocessing::mean_as_rgb() const {
  std::array<uint8_t, kImageChannels> colour = {};
  std::ranges::transform(in_channels(Channels::kRgb).mean, colour.begin(),
                         [](double share) { return std::lrint(share * UINT8_MAX); });
  return colour;
}

Preprocessing Preprocessing::in_channels(Channels other) const {
  Preprocessing steps = *this;
  steps.channels = other;
  for (std::array<double, 3>* values : {&steps.mean, &steps.stddev}) {
    if (other == channels || std::ranges::count(*values, values->front()) == 3) continue;
    if (other == Channels::kGrey) {
      values->fill(std::round(std::reduce(values->begin(), values->end()) / 3 * 1e6) / 1e6);
    } else {
      std::ranges::reverse(*values);
    }
  }
  return steps;
}

ImageSize Preprocessing::resize_size_for(ImageSize other) const {
  const auto scaled = [&](int64_t length) {
    return std::llround(
        static_cast<double>(length * std::min(resize_size.width, resize_size.height)) /
        static_cast<double>(std::min(image_size.width, image_size.height)));
  };
  return other == image_size ? resize_size : ImageSize{scaled(other.width), scaled(other.height)};
}

std::string size_text(ImageSize size) {
  return size.is_square() ? std::to_string(size.width)
                          : fmt::format("[{}, {}]", size.height, size.width);
}

}  // namespace qat
