#include "core/ops/windows.h"

#include <ATen/ops/constant_pad_nd.h>

#include "core/kernels/element_type.h"

namespace qat {

TorchWindow::TorchWindow(const Window& window, bool takes_padding, float fill)
    : size{window.height.size, window.width.size},
      stride{window.height.stride, window.width.stride},
      padding{window.height.padding_before, window.width.padding_before},
      dilation{window.height.dilation, window.width.dilation},
      fill_(fill) {
  if (takes_padding) return;
  margins_ = {padding[1], window.width.padding_after, padding[0], window.height.padding_after};
  padding = {0, 0};
}

at::Tensor TorchWindow::padded(const at::Tensor& input) const {
  return margins_.empty() ? as_nchw(input) : at::constant_pad_nd(as_nchw(input), margins_, fill_);
}

at::Tensor TorchWindow::unpadded(const at::Tensor& gradient) const {
  if (margins_.empty()) return as_nhwc(gradient);
  return as_nhwc(gradient.slice(3, margins_[0], gradient.size(3) - margins_[1])
                     .slice(2, margins_[2], gradient.size(2) - margins_[3]));
}

bool is_centred_square(const Window& window) {
  const int64_t size = window.height.size;
  return size % 2 == 1 && window == square_window(size, window.height.stride, size / 2);
}

std::optional<WindowShape> window_shape(const Window& window, const at::Tensor& input,
                                        Kernels* kernels) {
  const int64_t side = window.height.size;
  const int64_t stride = window.height.stride;
  if (kernels == nullptr || kernels->windows() == nullptr || !is_centred_square(window) ||
      stride > 2 || (side != 3 && side != 5 && (side != 7 || stride != 1))) {
    return std::nullopt;
  }
  const auto size = [&](int64_t dimension) { return static_cast<int32_t>(input.size(dimension)); };
  const WindowShape shape = {element_type(input.scalar_type()),
                             size(0),
                             size(1),
                             size(2),
                             size(3),
                             static_cast<int32_t>(stride),
                             static_cast<int32_t>(side)};
  return kernels->windows()->takes(shape) ? std::optional(shape) : std::nullopt;
}

}  // namespace qat
