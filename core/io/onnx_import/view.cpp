#include "core/io/onnx_import/view.h"

#include <deque>
#include <utility>

namespace qat::onnx_import {
namespace {

struct Factor {
  Part part;
  int64_t extent;
};

std::vector<Factor> factors_of(const View& view, size_t axis) {
  std::vector<Factor> factors = {{kBatch, view.batch},
                                 {kChannels, view.channels.shape[axis]},
                                 {kHeight, view.size.height},
                                 {kWidth, view.size.width}};
  std::erase_if(factors, [&](const Factor& factor) {
    return factor.part == kChannels ? factor.extent == 1 : !view.axes[axis][factor.part];
  });
  if (view.axes[axis][kChannelsLast]) {
    std::ranges::stable_partition(factors,
                                  [](const Factor& each) { return each.part != kChannels; });
  }
  return factors;
}

// In the order of memory, with neighbouring runs of channels as one.
std::deque<Factor> factors_of(const View& view) {
  std::deque<Factor> all;
  for (size_t axis = 0; axis < view.axes.size(); ++axis) {
    for (const Factor& factor : factors_of(view, axis)) {
      if (!all.empty() && all.back().part == factor.part) {
        all.back().extent *= factor.extent;
      } else {
        all.push_back(factor);
      }
    }
  }
  return all;
}

std::vector<Parts> nchw_axes(int64_t batch, MapSize size) {
  return {Parts().set(kBatch, batch > 1), Parts(), Parts().set(kHeight, size.height > 1),
          Parts().set(kWidth, size.width > 1)};
}

}  // namespace

Shape View::shape() const {
  Shape result;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    Shape extents;
    for (const Factor& factor : factors_of(*this, axis)) extents.push_back(factor.extent);
    result.push_back(count_of(extents));
  }
  return result;
}

bool View::is_nchw() const {
  return axes == nchw_axes(batch, size) &&
         channels.shape == Shape{1, std::ssize(channels.values), 1, 1};
}

View View::onto(NodeId other, MapSize other_size, const Shape& channel_shape) const {
  View view = {other, batch, other_size, axes, numbered(channel_shape)};
  for (Parts& parts : view.axes) {
    if (other_size.height == 1) parts.reset(kHeight);
    if (other_size.width == 1) parts.reset(kWidth);
  }
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    Parts& parts = view.axes[axis];
    if (channel_shape[axis] == 1 || !(parts[kHeight] || parts[kWidth])) parts.reset(kChannelsLast);
  }
  return view;
}

View nchw_view(NodeId layer, int64_t batch, int64_t channels, MapSize size) {
  return {layer, batch, size, nchw_axes(batch, size), numbered({1, channels, 1, 1})};
}

View reshaped(View view, const Shape& shape) {
  require(count_of(shape) == count_of(view.shape()) && count_of(shape) > 0,
          "has a shape that does not fit its input");
  std::deque<Factor> factors = factors_of(view);
  view.axes.assign(shape.size(), {});
  Shape channel_shape(shape.size(), 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    int last_part = -1;
    for (int64_t rest = shape[axis]; rest > 1;) {
      Factor& factor = factors.front();
      const bool is_split = factor.part == kChannels && factor.extent % rest == 0;
      const bool follows_pixels =
          factor.part == kChannels && last_part > kChannels && channel_shape[axis] == 1;
      require(
          (factor.part > last_part || follows_pixels) && (is_split || rest % factor.extent == 0),
          "regroups pixels or images");
      last_part = follows_pixels ? kChannelsLast : factor.part;
      if (follows_pixels) view.axes[axis].set(kChannelsLast);
      const int64_t extent = is_split ? rest : factor.extent;
      if (factor.part == kChannels) {
        channel_shape[axis] = extent;
      } else {
        view.axes[axis].set(factor.part);
      }
      rest /= extent;
      factor.extent /= extent;
      if (factor.extent == 1) factors.pop_front();
    }
  }
  view.channels.shape = channel_shape;
  return view;
}

View transposed(View view, const std::vector<size_t>& order) {
  view.channels = transposed(view.channels, order);
  const std::vector<Parts> axes = std::exchange(view.axes, {});
  for (const size_t axis : order) view.axes.push_back(axes[axis]);
  return view;
}

View taken(View view, size_t axis, const std::vector<int64_t>& indices, Budget& budget) {
  require(view.axes[axis].none(), "picks pixels or images, not channels");
  view.channels = taken(view.channels, axis, indices, budget);
  return view;
}

}  // namespace qat::onnx_import
