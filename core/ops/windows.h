#pragma once

// What convolution and pooling share.

#include <ATen/core/Tensor.h>

#include <array>
#include <optional>
#include <vector>

#include "core/graph/window.h"
#include "core/kernels/kernels.h"
#include "core/kernels/window_kernels.h"

namespace qat {

inline at::Tensor as_nchw(const at::Tensor& nhwc) { return nhwc.permute({0, 3, 1, 2}); }
inline at::Tensor as_nhwc(const at::Tensor& nchw) {
  return nchw.permute({0, 2, 3, 1}).contiguous();
}

// A window as libtorch takes it.
class TorchWindow {
 public:
  using Pair = std::array<int64_t, 2>;

  // Unless libtorch `takes_padding` itself, that is added to the input, with the value `fill`.
  TorchWindow(const Window& window, bool takes_padding, float fill = 0);

  // From NHWC to NCHW.
  [[nodiscard]] at::Tensor padded(const at::Tensor& input) const;
  // And back.
  [[nodiscard]] at::Tensor unpadded(const at::Tensor& gradient) const;

  Pair size;
  Pair stride;
  Pair padding;
  Pair dilation;

 private:
  std::vector<int64_t> margins_;
  float fill_;
};

// As "same" padding gives it.
bool is_centred_square(const Window& window);

// Nothing unless `kernels`, which may be null, has a kernel for this window over `input`.
std::optional<WindowShape> window_shape(const Window& window, const at::Tensor& input,
                                        Kernels* kernels);

inline std::array<int64_t, 4> output_sizes(const WindowShape& shape) {
  return {shape.images, shape.output_height(), shape.output_width(), shape.channels};
}

}  // namespace qat
