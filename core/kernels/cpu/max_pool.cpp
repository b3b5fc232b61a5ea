#include <algorithm>
#include <utility>
#include <vector>

#include "core/kernels/cpu/parallel.h"
#include "core/kernels/cpu/windows.h"

namespace qat::cpu {
namespace {

constexpr int kSide = 3;

// Calls use(position, offset of that pixel in the image) for each pixel under an output's window.
template <class Use>
void each_position(const WindowShape& shape, int64_t y, int64_t x, const Use& use) {
  for (int position = 0; position < kSide * kSide; ++position) {
    const int64_t in_y = y * shape.stride + position / kSide - 1;
    const int64_t in_x = x * shape.stride + position % kSide - 1;
    if (in_y < 0 || in_y >= shape.height || in_x < 0 || in_x >= shape.width) continue;
    use(position, (in_y * shape.width + in_x) * shape.channels);
  }
}

}  // namespace

void CpuWindowKernels::max_pool(const WindowShape& shape, const void* input, void* output,
                                uint8_t* positions) {
  const int64_t height = shape.output_height();
  const int64_t width = shape.output_width();
  parallel_for(instructions_, shape.images, [&](int64_t image) {
    const int64_t channels = shape.channels;
    const float* pixels =
        static_cast<const float*>(input) + image * shape.height * shape.width * channels;
    // As wide as the values, so that both are selected by one mask.
    std::vector<int32_t> winners(channels);
    int32_t* winner = winners.data();
    for (int64_t pixel = 0; pixel < height * width; ++pixel) {
      const int64_t offset = (image * height * width + pixel) * channels;
      float* best = static_cast<float*>(output) + offset;
      bool first = true;
      each_position(shape, pixel / width, pixel % width, [&](int position, int64_t at) {
        const float* values = pixels + at;
        if (std::exchange(first, false)) {
          std::copy_n(values, channels, best);
          std::fill_n(winner, channels, position);
          return;
        }
#pragma omp simd
        for (int64_t c = 0; c < channels; ++c) {
          const float value = values[c];
          const float before = best[c];
          const int32_t earlier = winner[c];
          winner[c] = value > before ? position : earlier;
          best[c] = larger(before, value);
        }
      });
      std::transform(winner, winner + channels, positions + offset,
                     [](int32_t position) { return static_cast<uint8_t>(position); });
    }
  });
}

void CpuWindowKernels::max_pool_backward(const WindowShape& shape, const void* gradient,
                                         const uint8_t* positions, void* input_gradient) {
  const int64_t height = shape.output_height();
  const int64_t width = shape.output_width();
  parallel_for(instructions_, shape.images, [&](int64_t image) {
    const int64_t channels = shape.channels;
    const int64_t row_floats = shape.width * channels;
    float* pixels = static_cast<float*>(input_gradient) + image * shape.height * row_floats;
    std::vector<int32_t> winners(channels);
    int32_t* winner = winners.data();
    int64_t cleared_rows = 0;
    for (int64_t y = 0; y < height; ++y) {
      // Rows are cleared as windows reach them, and so are still in cache for the sums.
      const int64_t reached_rows = std::min<int64_t>(y * shape.stride + 2, shape.height);
      std::fill(pixels + cleared_rows * row_floats, pixels + reached_rows * row_floats, 0.0F);
      cleared_rows = reached_rows;
      for (int64_t x = 0; x < width; ++x) {
        const int64_t offset = ((image * height + y) * width + x) * channels;
        const float* given = static_cast<const float*>(gradient) + offset;
        std::copy_n(positions + offset, channels, winner);
        each_position(shape, y, x, [&](int position, int64_t at) {
          float* sums = pixels + at;
#pragma omp simd
          for (int64_t c = 0; c < channels; ++c) {
            const float value = given[c];
            sums[c] += winner[c] == position ? value : 0.0F;
          }
        });
      }
    }
  });
}

}  // namespace qat::cpu
