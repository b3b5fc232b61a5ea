#include "data/augment/resize_taps.h"

#include <algorithm>
#include <cmath>

namespace qat {
namespace {

// The bicubic filter is Keys' with a = -0.5.
double filter(Interpolation interpolation, double distance) {
  const double x = std::abs(distance);
  if (interpolation == Interpolation::kBilinear) return std::max(1 - x, 0.0);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? -0.5 * (((x - 5) * x + 8) * x - 4) : 0;
}

// As Pillow rounds, and without the call that std::lround costs.
int64_t rounded(double value) { return static_cast<int64_t>(value + std::copysign(0.5, value)); }

}  // namespace

AxisTaps axis_taps(int64_t source_size, int64_t resized_size, int64_t first, int64_t count,
                   Interpolation interpolation) {
  const double scale = static_cast<double>(source_size) / static_cast<double>(resized_size);
  // Stretching the filter when the image shrinks is what antialiases.
  const double stretch = std::max(scale, 1.0);
  const double reach = stretch * (interpolation == Interpolation::kBicubic ? 2 : 1);
  const auto centre = [&](int64_t pixel) {
    return (static_cast<double>(first + pixel) + 0.5) * scale;
  };
  const auto edge = [&](int64_t pixel, double offset) {
    return std::clamp<int64_t>(rounded(centre(pixel) + offset), 0, source_size);
  };

  AxisTaps taps = {.first = std::vector<int64_t>(count)};
  for (int64_t pixel = 0; pixel < count; ++pixel) {
    taps.length = std::max(taps.length, edge(pixel, reach) - edge(pixel, -reach));
  }
  taps.weights.resize(count * taps.length);
  std::vector<double> weights(taps.length);
  const double shrink = 1 / stretch;
  for (int64_t pixel = 0; pixel < count; ++pixel) {
    const int64_t begin = edge(pixel, -reach);
    const int64_t used = edge(pixel, reach) - begin;
    double total = 0;
    for (int64_t tap = 0; tap < used; ++tap) {
      const double distance = static_cast<double>(begin + tap) - centre(pixel) + 0.5;
      total += weights[tap] = filter(interpolation, distance * shrink);
    }
    taps.first[pixel] = std::min(begin, source_size - taps.length);
    int32_t* fixed = &taps.weights[pixel * taps.length + begin - taps.first[pixel]];
    for (int64_t tap = 0; tap < used; ++tap) {
      fixed[tap] = static_cast<int32_t>(rounded(weights[tap] / total * (1 << kWeightBits)));
    }
  }
  return taps;
}

}  // namespace qat
