#include "core/io/onnx_import/new_head.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <span>
#include <utility>

#include "core/base/error.h"

namespace qat::onnx_import {
namespace {

bool squashes(Activation activation) {
  return activation == Activation::kSigmoid || activation == Activation::kHardSigmoid ||
         activation == Activation::kTanh;
}

// As from shares to percentages.
bool only_changes_units(const Layer& layer) {
  const auto is_uniform = [](const std::vector<float>& values) {
    return std::ranges::adjacent_find(values, std::not_equal_to()) == values.end();
  };
  const Node& node = layer.node;
  return layer.kind == Layer::Kind::kPerChannel && node.norm() == nullptr &&
         node.residual() == kNoNode && node.activation() == Activation::kNone &&
         is_uniform(layer.weights) && is_uniform(layer.biases) && layer.weights.front() > 0;
}

bool is_pool(const Layer& layer) { return layer.node.traits().pools; }

// Each of its outputs comes from the same channel of the layer before.
bool keeps_channels(const Layer& layer) {
  return is_pool(layer) ||
         (layer.node.residual() == kNoNode &&
          (layer.node.is<op::Pointwise>() || layer.kind == Layer::Kind::kPerChannel));
}

// The layer that makes the model's outputs, then all that follow it. Empty if no one layer does.
std::span<Layer> tail_of(std::vector<Layer>& layers) {
  auto first = layers.end() - 1;
  while (keeps_channels(*first)) --first;
  const Node& node = first->node;
  const auto* conv = std::get_if<op::Conv>(&node.op);
  const bool has_groups = conv != nullptr && conv->groups != 1;
  if (!node.has_weights() || has_groups || node.residual() != kNoNode) return {};
  return {first, layers.end()};
}

// Whether it gives logits, and not features that a new head should read.
bool is_classifier(std::span<const Layer> tail, bool gave_shares) {
  const Layer& first = tail.front();
  // SqueezeNet's classifier and a backbone's last convolution look alike.
  if (std::ranges::any_of(tail.subspan(1), is_pool)) {
    const auto* conv = std::get_if<op::Conv>(&first.node.op);
    return gave_shares && (conv == nullptr || conv->window.area() == 1);
  }
  const bool is_linear = std::ranges::all_of(
      tail, [](const Layer& layer) { return layer.node.activation() == Activation::kNone; });
  // A new head would learn less from this layer than from its input.
  const bool narrows = first.node.is<op::Linear>() &&
                       std::ssize(first.weights) > first.shape.channels * first.shape.channels;
  return gave_shares || is_linear || narrows;
}

// Leaves a bias in place of any norm, so that all the layer's arrays go by its own name.
void fold_norm(Layer& layer) {
  const std::optional<BatchNorm> norm = std::exchange(layer.node.weights()->norm, std::nullopt);
  if (!norm) return;
  const size_t fan_in = layer.weights.size() / layer.biases.size();
  for (size_t channel = 0; channel < layer.biases.size(); ++channel) {
    const auto factor =
        static_cast<float>(layer.gammas[channel] / std::sqrt(layer.variances[channel] + norm->eps));
    layer.biases[channel] -= factor * layer.means[channel];
    for (float& weight : std::span(layer.weights).subspan(channel * fan_in, fan_in)) {
      weight *= factor;
    }
  }
}

// Leaves only pools between the layer at `head` and the logits.
void straighten_after(std::vector<Layer>& layers, NodeId head) {
  *layers[head].node.nonlinearity() = {};
  layers.erase(std::remove_if(layers.begin() + head + 1, layers.end(), std::not_fn(is_pool)),
               layers.end());
  for (NodeId id = head + 1; id < std::ssize(layers); ++id) layers[id].node.inputs = {id - 1};
}

}  // namespace

bool remove_squashing(std::vector<Layer>& layers) {
  auto last = layers.end() - 1;
  while (only_changes_units(*last)) --last;
  if (!squashes(last->node.activation())) return false;
  *last->node.nonlinearity() = {};
  layers.erase(last->node.is<op::Pointwise>() ? last : last + 1, layers.end());
  return true;
}

void set_class_count(std::vector<Layer>& layers, const ImportOptions& options, bool gave_shares) {
  const int64_t outputs = layers.back().shape.channels;
  if (options.classes == outputs && !options.wants_new_head) return;
  const std::span<Layer> tail = tail_of(layers);
  const bool keeps_rows = options.listed_classes == outputs && !options.wants_new_head;
  if (keeps_rows && (tail.empty() || std::ranges::any_of(tail.subspan(1), [](const Layer& layer) {
                       return layer.node.has_weights();
                     }))) {
    throw InputError(
        "has {} classes and the data has {}, but no single layer gives its logits, so none can be "
        "cut down. Set data.head: whole, or export it with a head for {} classes",
        outputs, options.classes, options.classes);
  }
  if (!keeps_rows && (tail.empty() || !is_classifier(tail, gave_shares))) {
    const auto features = static_cast<NodeId>(layers.size()) - 1;
    const op::Linear head = {{.channels = options.classes, .init = WeightInit::kUniformFanIn}};
    layers.push_back({.node = {"new_head", {features}, head}});
    return;
  }
  const auto head = static_cast<NodeId>(layers.size() - tail.size());
  layers[head].node.weights()->channels = options.classes;
  fold_norm(layers[head]);
  if (!keeps_rows) straighten_after(layers, head);
}

}  // namespace qat::onnx_import
