#include "core/io/onnx_import/layers.h"

#include <algorithm>
#include <set>

#include "core/io/onnx_import/names.h"

namespace qat::onnx_import {
namespace {

// More than the longest run of single-input nodes within a spelt-out activation.
constexpr size_t kCurvesKept = 8;

bool is_uniform(const std::vector<double>& values) {
  return std::ranges::adjacent_find(values, std::not_equal_to()) == values.end();
}

Layer activation_layer(NodeId input, Nonlinearity function) {
  return {.node = {.inputs = {input}, .op = op::Pointwise{function}}};
}

bool has_wide_window(const Node& node) {
  return std::visit(
      [](const auto& kind) {
        if constexpr (requires { kind.window; }) return kind.window.area() > 1;
        return false;
      },
      node.op);
}

}  // namespace

Layers::Layers(const TensorShape& image, Budget& budget)
    : budget_(budget), layers_{{.shape = image}}, curves_(1) {}

NodeId Layers::add(Layer layer) {
  if (std::ssize(layers_) > kMaxLayers) {
    throw InputError("has more than {} layers, which is the limit. Use a smaller model",
                     kMaxLayers);
  }
  Node& node = layer.node;
  std::vector<TensorShape> inputs;
  for (const NodeId id : node.inputs) {
    inputs.push_back(layers_[id].shape);
    layer.depth = std::max(layer.depth, layers_[id].depth + 1);
  }
  try {
    layer.shape = node.output_shape(inputs);
  } catch (const Misfit& misfit) {
    throw Unsupported(misfit.what());
  }
  budget_.spend(layer.shape.channels);
  if (node.name.empty()) node.name = name_of_step(*origin_);
  layer.origin = origin_;
  const bool follows_pool = layers_[node.input()].is_pooled;
  layer.is_pooled = node.is<op::GlobalAveragePool>() ||
                    ((follows_pool || node.is<op::TokenSelect>()) && layer.shape.pixels() == 1);
  layer.is_sequence = node.is<op::ClassTokens>() || node.is<op::Positions>() ||
                      (layers_[node.input()].is_sequence && !layer.is_pooled);
  // Then what looked like a global pool was a plain one over a very small map.
  if (follows_pool && has_wide_window(node)) layer.needs_exported_size = true;
  layers_.push_back(std::move(layer));
  curves_.emplace_back();
  return static_cast<NodeId>(layers_.size()) - 1;
}

NodeId Layers::stand_in(NodeId input, int64_t channels) {
  const NodeId id = add(activation_layer(input, {}));
  layers_[id].shape.channels = channels;
  return id;
}

NodeId Layers::select(const View& view) {
  const std::vector<int64_t> selection = view.channels.integers();
  const Shape all = {layers_[view.layer].shape.channels};
  if (std::ssize(selection) == all[0] && selection == numbered(all).integers()) return view.layer;
  if (const auto made = selections_.find({view.layer, selection}); made != selections_.end()) {
    return made->second;
  }
  require(!selection.empty(), "reads no channels");
  require(std::set(selection.begin(), selection.end()).size() == selection.size(),
          "reads a channel twice");
  const NodeId id = add(
      {.node = {name_of_step(*origin_) + "_channels", {view.layer}, op::ChannelSelect{selection}}});
  return selections_[{view.layer, selection}] = id;
}

Layer Layers::per_channel(NodeId input) const {
  const int64_t channels = layers_[input].shape.channels;
  return {.node = {.inputs = {input}, .op = op::Conv{.weights = {channels}, .groups = channels}},
          .kind = Layer::Kind::kPerChannel,
          .weights = std::vector<float>(channels, 1),
          .biases = std::vector<float>(channels, 0)};
}

NodeId Layers::activate(NodeId input, Nonlinearity function) {
  return add_pointwise(
      activation_layer(input, function),
      curves_of(input, input, [&](double x, double) { return value_at(function, x); }));
}

NodeId Layers::scale_and_shift(NodeId input, std::vector<double> scales, std::vector<double> shifts,
                               std::string module) {
  Layer layer = per_channel(input);
  layer.module = std::move(module);
  scales.resize(layer.weights.size(), scales.front());
  shifts.resize(layer.weights.size(), shifts.front());
  layer.weights.assign(scales.begin(), scales.end());
  layer.biases.assign(shifts.begin(), shifts.end());
  if (!is_uniform(scales) || !is_uniform(shifts)) return add(std::move(layer));
  const auto function = [&](double x, double) { return scales.front() * x + shifts.front(); };
  return add_pointwise(std::move(layer), curves_of(input, input, function));
}

NodeId Layers::sum(NodeId first, NodeId second) {
  return add_pointwise({.node = {.inputs = {first, second}, .op = op::Pointwise()}},
                       curves_of(first, second, std::plus()));
}

NodeId Layers::product(NodeId map, NodeId gate) {
  return add_pointwise({.node = {.inputs = {map, gate}, .op = op::Multiply()}},
                       curves_of(map, gate, std::multiplies()));
}

NodeId Layers::apply_foreign(NodeId input, const std::function<double(double)>& function) {
  return add_pointwise(
      {.node = {.inputs = {input}, .op = op::Pointwise()}, .kind = Layer::Kind::kForeign},
      curves_of(input, input, [&](double x, double) { return function(x); }));
}

Layers::Curves Layers::curves_of(NodeId first, NodeId second,
                                 const std::function<double(double, double)>& function) const {
  Curves left = curves_[first];
  Curves right = curves_[second];
  left[first] = right[second] = identity_curve();
  Curves result;
  for (const auto& [source, curve] : left) {
    if (!right.contains(source) || result.size() == kCurvesKept) continue;
    std::ranges::transform(curve, right[source], result[source].begin(), function);
  }
  return result;
}

NodeId Layers::add_pointwise(Layer layer, Curves curves) {
  for (const auto& [source, curve] : curves) {
    const std::optional<Nonlinearity> function = recognize(curve);
    if (!function) continue;
    if (function->activation == Activation::kNone) return source;
    layer = activation_layer(source, *function);
    break;
  }
  const NodeId id = add(std::move(layer));
  curves_[id] = std::move(curves);
  return id;
}

std::vector<int> count_readers(const std::vector<Layer>& layers,
                               const std::vector<NodeId>& outputs) {
  std::vector<int> readers(layers.size());
  for (const NodeId id : outputs) ++readers[id];
  for (size_t id = layers.size(); id-- > 0;) {
    if (readers[id] == 0) continue;
    for (const NodeId input : layers[id].node.inputs) ++readers[input];
  }
  return readers;
}

}  // namespace qat::onnx_import
