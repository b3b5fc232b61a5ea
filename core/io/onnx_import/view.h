#pragma once

// Reshapes, transposes and splits compute nothing, so they only change how a layer's output is
// seen. A channel shuffle and the split after it then cost one selection of channels.

#include <bitset>
#include <vector>

#include "core/graph/node.h"
#include "core/io/onnx_import/array.h"

namespace qat::onnx_import {

struct MapSize {
  int64_t height = 1;
  int64_t width = 1;

  bool operator==(const MapSize&) const = default;
};

inline MapSize size_of(const TensorShape& shape) { return {shape.height, shape.width}; }

// What an axis runs over, slowest first. An axis over pixels and then channels, as Keras flattens a
// map, has kChannelsLast.
enum Part : uint8_t { kBatch, kChannels, kHeight, kWidth, kChannelsLast, kPartCount };
using Parts = std::bitset<kPartCount>;

inline constexpr Parts kPixels = 1 << kHeight | 1 << kWidth | 1 << kChannelsLast;

struct View {
  NodeId layer = kNoNode;
  int64_t batch = 1;
  MapSize size;
  // For each axis, without kChannels and without parts whose extent is 1.
  std::vector<Parts> axes;
  // The layer's channel at each position. Along an axis it has only the channels' extent.
  Array channels;
  double dropout = 0;

  [[nodiscard]] Shape shape() const;
  // N x C x H x W, in that order.
  [[nodiscard]] bool is_nchw() const;
  // The output of `other`, which has these channels in row-major order, seen in the same way.
  [[nodiscard]] View onto(NodeId other) const { return onto(other, size, channels.shape); }
  [[nodiscard]] View onto(NodeId other, MapSize other_size, const Shape& channel_shape) const;
};

// Whether they have the same axes and extents, so that their values pair up.
inline bool is_seen_alike(const View& first, const View& second) {
  return first.axes == second.axes && first.size == second.size &&
         first.channels.shape == second.channels.shape;
}

View nchw_view(NodeId layer, int64_t batch, int64_t channels, MapSize size);

// As for an Array. They throw Unsupported for what would move pixels or mix images.
View reshaped(View view, const Shape& shape);
View transposed(View view, const std::vector<size_t>& order);
View taken(View view, size_t axis, const std::vector<int64_t>& indices, Budget& budget);

}  // namespace qat::onnx_import
