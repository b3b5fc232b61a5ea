#include "core/io/onnx_import/fusion.h"

#include <utility>

namespace qat::onnx_import {
namespace {

bool is_still_linear(const Node& node) {
  return node.has_weights() && node.residual() == kNoNode && node.activation() == Activation::kNone;
}

// Each of these makes `unit` compute `next` too, if it can.

bool take_norm(Layer& unit, Layer& next) {
  if (!is_still_linear(unit.node) || unit.node.norm() != nullptr) return false;
  // The batch's own mean would cancel a bias, so only the running mean has to.
  for (size_t channel = 0; channel < next.means.size(); ++channel) {
    next.means[channel] -= unit.biases[channel];
  }
  unit.node.weights()->norm = *next.node.norm();
  unit.gammas = std::move(next.gammas);
  unit.biases = std::move(next.biases);
  unit.means = std::move(next.means);
  unit.variances = std::move(next.variances);
  return true;
}

bool take_scale_and_shift(Layer& unit, const Layer& next) {
  if (!is_still_linear(unit.node)) return false;
  // The newer exporter names only the bias of such a layer.
  if (unit.node.is<op::TokenLinear>() && !next.module.empty()) unit.node.name = next.module;
  std::vector<float>& factors = unit.node.norm() != nullptr ? unit.gammas : unit.weights;
  const size_t per_channel = factors.size() / unit.biases.size();
  for (size_t index = 0; index < factors.size(); ++index) {
    factors[index] *= next.weights[index / per_channel];
  }
  for (size_t channel = 0; channel < unit.biases.size(); ++channel) {
    unit.biases[channel] = unit.biases[channel] * next.weights[channel] + next.biases[channel];
  }
  return true;
}

bool take_residual(Node& unit, const Node& next) {
  if (!is_still_linear(unit)) return false;
  unit.inputs.push_back(next.residual());
  return true;
}

bool take_activation(Node& unit, const Node& next) {
  Nonlinearity* own = unit.nonlinearity();
  if (own == nullptr || own->activation != Activation::kNone) return false;
  if (unit.residual() != kNoNode && is_curved(next.activation())) return false;
  *own = *next.nonlinearity();
  return true;
}

bool take(Layer& unit, Layer& next) {
  if (next.kind == Layer::Kind::kPerChannel) {
    return next.node.norm() != nullptr ? take_norm(unit, next) : take_scale_and_shift(unit, next);
  }
  if (!next.node.is<op::Pointwise>()) return false;
  return next.node.residual() != kNoNode ? take_residual(unit.node, next.node)
                                         : take_activation(unit.node, next.node);
}

std::vector<Layer> without_unread(std::vector<Layer> layers, const std::vector<int>& readers) {
  std::vector<Layer> kept;
  std::vector<NodeId> new_ids(layers.size(), kNoNode);
  for (size_t id = 0; id < layers.size(); ++id) {
    if (readers[id] == 0) continue;
    new_ids[id] = static_cast<NodeId>(kept.size());
    for (NodeId& read : kept.emplace_back(std::move(layers[id])).node.inputs) read = new_ids[read];
  }
  return kept;
}

}  // namespace

std::vector<Layer> fuse(UnfusedModel model) {
  std::vector<Layer>& layers = model.layers;
  std::vector<int> readers = count_readers(layers, {model.output});
  // Of the two terms of a sum, the longer branch takes it on, as in the built-in models.
  const auto claim_to_sum = [&](NodeId id) {
    return readers[id] == 1 && is_still_linear(layers[id].node) ? layers[id].depth : -1;
  };
  for (size_t id = 1; id < layers.size(); ++id) {
    if (readers[id] == 0) continue;
    Node& node = layers[id].node;
    if (node.residual() != kNoNode && claim_to_sum(node.residual()) > claim_to_sum(node.input())) {
      std::swap(node.inputs[0], node.inputs[1]);
    }
    const NodeId unit = node.input();
    if (readers[unit] != 1 || !take(layers[unit], layers[id])) continue;
    // The unit moves to its last step's place, which comes after any residual.
    layers[unit].depth = layers[id].depth;
    layers[id] = std::move(layers[unit]);
    readers[unit] = 0;
  }
  return without_unread(std::move(layers), readers);
}

}  // namespace qat::onnx_import
