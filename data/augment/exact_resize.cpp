#include "data/augment/exact_resize.h"

#include <algorithm>

#include "data/augment/resize_taps.h"

namespace qat {
namespace {

// `values` are one channel of the source pixels that `pixel` draws on, `step` bytes apart.
uint8_t weighted_sum(const AxisTaps& taps, int64_t pixel, const uint8_t* values, int64_t step) {
  int32_t sum = kHalfWeight;
  for (int64_t tap = 0; tap < taps.length; ++tap) {
    sum += taps.weight(pixel, tap) * values[tap * step];
  }
  return static_cast<uint8_t>(std::clamp(sum >> kWeightBits, 0, 255));
}

}  // namespace

void exact_resize(const ImageView& source, const Resizing& resizing, uint8_t* result,
                  int64_t stride) {
  const auto& [resized, window, interpolation, mirror] = resizing;
  const AxisTaps columns =
      axis_taps(source.extent.width, resized.width, window.left, window.width, interpolation);
  const AxisTaps rows =
      axis_taps(source.extent.height, resized.height, window.top, window.height, interpolation);

  // Horizontally first, rounding to bytes in between, and only the rows that the window needs.
  const int64_t top = rows.first.front();
  Image band({.width = window.width, .height = rows.first.back() + rows.length - top});
  for (int64_t y = 0; y < band.extent().height; ++y) {
    for (int64_t x = 0; x < window.width; ++x) {
      const int64_t column = mirror ? window.width - 1 - x : x;
      const uint8_t* pixels = source.row(top + y) + columns.first[column] * kImageChannels;
      for (int64_t channel = 0; channel < kImageChannels; ++channel) {
        band.row(y)[x * kImageChannels + channel] =
            weighted_sum(columns, column, pixels + channel, kImageChannels);
      }
    }
  }
  for (int64_t y = 0; y < window.height; ++y) {
    const uint8_t* values = band.row(rows.first[y] - top);
    for (int64_t at = 0; at < band.row_bytes(); ++at) {
      result[y * stride + at] = weighted_sum(rows, y, values + at, band.row_bytes());
    }
  }
}

}  // namespace qat
