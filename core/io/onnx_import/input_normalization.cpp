#include "core/io/onnx_import/input_normalization.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

namespace qat::onnx_import {

op::Input take_normalization(UnfusedModel& model) {
  std::vector<Layer>& layers = model.layers;
  const std::vector<int> readers = count_readers(layers, {model.output});
  const int64_t colours = layers[0].shape.channels;
  std::vector<double> scales(colours, 1);
  std::vector<double> shifts(colours, 0);
  std::vector<int64_t> sources = numbered({colours}).integers();
  NodeId last = 0;  // Of the run of such layers, and of those that only reorder the colours.
  NodeId kept = 0;
  for (NodeId id = 1; id < model.output && readers[last] == 1; ++id) {
    if (readers[id] == 0) continue;
    Layer& layer = layers[id];
    if (const auto* select = std::get_if<op::ChannelSelect>(&layer.node.op)) {
      if (layer.shape.channels != colours) break;
      const std::vector<int64_t> before = sources;
      std::ranges::transform(select->selection, sources.begin(),
                             [&](int64_t channel) { return before[channel]; });
      layer.node.inputs = {std::exchange(kept, id)};
    } else if (layer.kind == Layer::Kind::kPerChannel && layer.node.norm() == nullptr) {
      for (int64_t channel = 0; channel < colours; ++channel) {
        scales[sources[channel]] *= layer.weights[channel];
        shifts[sources[channel]] =
            shifts[sources[channel]] * layer.weights[channel] + layer.biases[channel];
      }
    } else {
      break;
    }
    last = id;
  }
  for (Layer& layer : std::span(layers).subspan(last + 1))
    std::ranges::replace(layer.node.inputs, last, kept);
  if (std::ranges::count(scales, 1) == colours && std::ranges::count(shifts, 0) == colours)
    return {};
  return {{scales.begin(), scales.end()}, {shifts.begin(), shifts.end()}};
}

InputValues values_for(const op::Input& normalization) {
  if (!normalization.normalizes()) return InputValues::kUnknown;
  // A deviation or a mean of 8 levels is far below any photograph's, and far above 1.
  constexpr double kFewestLevels = 8;
  const double deviation = std::abs(1 / normalization.scales.front());
  const double mean = -normalization.shifts.front() / normalization.scales.front();
  if (std::max(deviation, mean) >= kFewestLevels) return InputValues::kLevels;
  return mean > 0.1 && mean < 1 && deviation <= 1 ? InputValues::kShares : InputValues::kUnknown;
}

}  // namespace qat::onnx_import
