#pragma once

#include "core/kernels/cpu/matrix_product.h"
#include "core/kernels/dense_kernels.h"

namespace qat::cpu {

inline constexpr int64_t kBlockPixels = 96;

inline bool is_pointwise(const DenseShape& shape) { return shape.size == 1 && shape.stride == 1; }

// Calls use(pixel in the block, row of the window, offset of that row of the input or -1 in the
// padding, first output column, pixels) for the windows of a block of output pixels.
template <class Use>
void each_window_row(const DenseShape& shape, int64_t first, int64_t pixels, const Use& use) {
  const int64_t width = shape.output_width();
  const int64_t height = shape.output_height();
  for (int64_t done = 0; done < pixels;) {
    const int64_t row = (first + done) / width;
    const int64_t x = (first + done) % width;
    const int64_t count = std::min(width - x, pixels - done);
    for (int64_t dy = 0; dy < shape.size; ++dy) {
      const int64_t y = row % height * shape.stride + dy - shape.size / 2;
      const int64_t start = (row / height * shape.height + y) * shape.width * shape.inputs;
      use(done, dy, y >= 0 && y < shape.height ? start : -1, x, count);
    }
    done += count;
  }
}

// The input as a matrix with a row for each output pixel, a block at a time.
template <class P>
class Patches {
 public:
  using T = P::Element;

  Patches(const DenseShape& shape, const T* input, int64_t most_pixels = kBlockPixels)
      : shape_(shape),
        input_(input),
        // An odd row's last word would reach beyond the tensor.
        in_place_(is_pointwise(shape) && shape.inputs % P::kPerWord == 0),
        row_stride_(shape.fan_in() + kLanes<Words>),
        block_(in_place_ ? 0 : most_pixels * row_stride_) {}

  [[nodiscard]] Rows<T> block(int64_t first, int64_t pixels) const {
    if (in_place_) return {input_ + first * shape_.inputs, shape_.inputs};
    each_window_row(shape_, first, pixels,
                    [&](int64_t done, int64_t dy, int64_t start, int64_t x, int64_t count) {
                      gather(start, x, count,
                             block_.at(done * row_stride_ + dy * shape_.size * shape_.inputs));
                    });
    return {block_.at(0), row_stride_};
  }

  void prefetch(Prefetcher& ahead, int64_t first, int64_t pixels) const {
    if (in_place_) ahead.add(input_ + first * shape_.inputs, pixels * shape_.inputs);
  }

 private:
  using Words = P::Words;

  // One row of each window. It writes whole vectors, whose excess the window's next row replaces.
  void gather(int64_t start, int64_t x, int64_t pixels, T* to) const {
    const T* row = input_ + std::max<int64_t>(start, 0);
    const int64_t run = shape_.size * shape_.inputs;
    const int64_t row_length = start >= 0 ? shape_.width * shape_.inputs : 0;
    const int64_t step = shape_.stride * shape_.inputs;
    const int64_t last_whole = row_length - Cover<Words>{run}.vectors() * kLanes<Words>;
    const int64_t row_stride = row_stride_;
    int64_t left = x * step - shape_.size / 2 * shape_.inputs;
    for (int64_t pixel = 0; pixel < pixels; ++pixel, left += step, to += row_stride) {
      if (left >= 0 && left <= last_whole) {
        for (int64_t at = 0; at < run; at += kLanes<Words>) {
          store(to + at, load<Words>(row + left + at));
        }
        continue;
      }
      std::fill_n(to, run, T());
      const int64_t begin = std::max<int64_t>(left, 0);
      const int64_t end = std::min(left + run, row_length);
      if (begin < end) std::copy(row + begin, row + end, to + (begin - left));
    }
  }

  DenseShape shape_;
  const T* input_;
  bool in_place_;
  int64_t row_stride_;
  Scratch<T> block_;
};

// The reverse: adds a block's rows of fan_in() to the pixels that their windows cover.
inline void scatter(const DenseShape& shape, int64_t first, int64_t pixels, const float* patches,
                    float* input) {
  const int64_t run = shape.size * shape.inputs;
  each_window_row(
      shape, first, pixels, [&](int64_t done, int64_t dy, int64_t start, int64_t x, int64_t count) {
        for (int64_t pixel = 0; start >= 0 && pixel < count; ++pixel) {
          const int64_t left = ((x + pixel) * shape.stride - shape.size / 2) * shape.inputs;
          const int64_t end = std::min(run, shape.width * shape.inputs - left);
          const float* from = patches + (done + pixel) * shape.fan_in() + dy * run;
#pragma omp simd
          for (int64_t i = std::max<int64_t>(-left, 0); i < end; ++i) {
            input[start + left + i] += from[i];
          }
        }
      });
}

}  // namespace qat::cpu
