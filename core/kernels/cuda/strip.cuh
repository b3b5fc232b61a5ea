#pragma once

// The part of a windowed operator that one thread does at a time: a few outputs, one below the
// other, in four channels. Their windows overlap in its registers, and those of neighbouring
// threads in the L1 cache.

#include "core/kernels/cuda/tiling.cuh"
#include "core/kernels/window_kernels.h"

namespace qat::gpu {

// More would not leave registers for nine weights and nine sums a channel.
inline constexpr int kStripWidth = 4;
inline constexpr int kTaps = 9;

// A tensor as one thread sees it, from the corner of its strip.
class Patch {
 public:
  __device__ __forceinline__ Patch(int image, int top, int left, int height, int width,
                                   uint32_t packs, uint32_t pack)
      : corner_(((image * height + top) * width + left) * packs + pack),
        row_step_(width * packs),
        column_step_(packs),
        top_(top),
        left_(left),
        height_(height),
        width_(width) {}

  [[nodiscard]] __device__ __forceinline__ bool has(int row, int column) const {
    return static_cast<uint32_t>(top_ + row) < height_ &&
           static_cast<uint32_t>(left_ + column) < width_;
  }

  [[nodiscard]] __device__ __forceinline__ uint32_t index(int row, int column) const {
    return corner_ + row * row_step_ + column * column_step_;
  }

  // Loads the rows and columns from `first` on. What lies outside the tensor is zero.
  template <class P, int kRows, int kColumns>
  __device__ __forceinline__ void load(const void* tensor, int first,
                                       P (&loaded)[kRows][kColumns]) const {
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
#pragma unroll
      for (int j = 0; j < kColumns; ++j) {
        loaded[i][j] =
            has(first + i, first + j) ? P::load(tensor, index(first + i, first + j)) : P{};
      }
    }
  }

 private:
  uint32_t corner_;
  uint32_t row_step_;
  uint32_t column_step_;
  int top_;
  int left_;
  uint32_t height_;
  uint32_t width_;
};

template <int kStrideValue, int kRowsValue>
struct Strips {
  static constexpr int kStride = kStrideValue;
  static constexpr int kRows = kRowsValue;

  // Forward, a strip reads these inputs, from -1 on.
  static constexpr int kWindowRows = kStride * (kRows - 1) + 3;
  // Backward, it owns kStride x kStride inputs for each output, and reads these outputs.
  static constexpr int kFirstReached = kStride == 1 ? -1 : 0;
  static constexpr int kReachedRows = kRows + 1 - kFirstReached;
  static constexpr int kReachedColumns = 2 - kFirstReached;

  WindowShape shape;
  int output_height = shape.output_height();
  int output_width = shape.output_width();
  int strips_down = (output_height + kRows - 1) / kRows;
  Tiling tiling = {int64_t{shape.images} * strips_down * output_width,
                   shape.channels / kStripWidth};

  // Calls use(input patch, output patch) for each of the thread's strips.
  template <class Use>
  __device__ __forceinline__ void each(const Place<kStripWidth>& place, Use use) const {
    place.each_row([&](uint32_t strip) {
      const auto line = static_cast<int>(strip / output_width);
      const auto left = static_cast<int>(strip % output_width);
      const int image = line / strips_down;
      const int top = line % strips_down * kRows;
      use(Patch(image, kStride * top, kStride * left, shape.height, shape.width, tiling.packs,
                place.pack()),
          Patch(image, top, left, output_height, output_width, tiling.packs, place.pack()));
    });
  }

  // Calls use(tap, reached row, reached column) for each output whose window has the input.
  template <class Use>
  static __device__ __forceinline__ void each_window_over(int row, int column, Use use) {
#pragma unroll
    for (int tap = 0; tap < kTaps; ++tap) {
      const int down = row + 1 - tap / 3;
      const int across = column + 1 - tap % 3;
      if (down % kStride != 0 || across % kStride != 0) continue;
      use(tap, down / kStride - kFirstReached, across / kStride - kFirstReached);
    }
  }
};

}  // namespace qat::gpu
