#include "core/graph/window.h"

namespace qat {
namespace {

constexpr int64_t kMaxWindow = 1 << 8;

bool is_valid(const Axis& axis) {
  const auto within = [](int64_t value, int64_t low) {
    return value >= low && value <= kMaxWindow;
  };
  return within(axis.size, 1) && within(axis.stride, 1) && within(axis.dilation, 1) &&
         within(axis.padding_before, 0) && within(axis.padding_after, 0);
}

// 0 if the window does not fit.
int64_t positions_along(const Window& window, const Axis& axis, int64_t input) {
  const int64_t room = input + axis.padding_before + axis.padding_after -
                       (axis.size - 1) * axis.dilation - 1 +
                       (window.ceil_mode ? axis.stride - 1 : 0);
  if (room < 0) return 0;
  const int64_t steps = room / axis.stride;
  if (!window.ceil_mode || steps * axis.stride < input + axis.padding_before) return steps + 1;
  // PyTorch drops a last window that starts in the padding, but only padding that it added itself.
  return window.has_plain_padding() ? steps : 0;
}

}  // namespace

void require_valid(const Window& window, bool suits_operator) {
  require_fit(is_valid(window.height) && is_valid(window.width) && suits_operator,
              "has a window or padding that is too large or too uneven");
}

TensorShape slid_over(const Window& window, TensorShape input) {
  input.height = positions_along(window, window.height, input.height);
  input.width = positions_along(window, window.width, input.width);
  require_fit(input.pixels() > 0, "has a window that does not fit its input");
  return input;
}

}  // namespace qat
