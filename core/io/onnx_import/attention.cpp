#include "core/io/onnx_import/attention.h"

#include <algorithm>
#include <numeric>

#include "core/io/onnx_import/tokens.h"

namespace qat::onnx_import {
namespace {

bool is_all(const std::ranges::range auto& values, double wanted) {
  return std::ranges::all_of(values, [&](double value) { return value == wanted; });
}

// The same channels, in the layer that they were selected from. With a `scale`, it also goes back
// through products with one positive number, and multiplies them into that.
View traced_back(const Layers& layers, View view, double* scale) {
  for (;; view.layer = layers[view.layer].node.input()) {
    const Layer& layer = layers[view.layer];
    if (const auto* select = std::get_if<op::ChannelSelect>(&layer.node.op)) {
      for (double& channel : view.channels.values) {
        channel = static_cast<double>(select->selection[to_integer(channel)]);
      }
    } else if (scale != nullptr && layer.kind == Layer::Kind::kPerChannel &&
               layer.node.norm() == nullptr && layer.weights[0] > 0 &&
               is_all(layer.weights, layer.weights[0]) && is_all(layer.biases, 0)) {
      *scale *= layer.weights[0];
    } else {
      return view;
    }
  }
}

Value end_attention(const Call& call, const Scores& scores) {
  const View& seen = call.view(1);
  require(is_seen_alike(seen, scores.queries), "has values that do not match its queries");
  Layers& layers = call.layers;
  op::Attention attention = {std::ssize(seen.channels.values) / seen.channels.shape.back(),
                             scores.scale};
  const std::array parts = {traced_back(layers, scores.queries, &attention.scale),
                            traced_back(layers, scores.keys, &attention.scale),
                            traced_back(layers, seen, nullptr)};
  std::vector<double> channels;
  for (const View& part : parts) {
    if (part.layer != parts[0].layer) continue;
    channels.insert(channels.end(), part.channels.values.begin(), part.channels.values.end());
  }
  const bool is_packed = channels.size() == 3 * seen.channels.values.size() &&
                         channels == numbered({layers[parts[0].layer].shape.channels}).values;
  Node node = {.inputs = {parts[0].layer}, .op = attention};
  if (!is_packed)
    node.inputs = {layers.select(parts[0]), layers.select(parts[1]), layers.select(parts[2])};
  return seen.onto(layers.add({.node = std::move(node)}));
}

// The constant among a node's two inputs, if there is one that leaves the shape as it is.
const Array* constant_beside(const Call& call, const Scores& scores) {
  if (call.inputs.size() != 2) return nullptr;
  const auto* array = std::get_if<Array>(&call.input(call.is_constant(0) ? 0 : 1));
  return array != nullptr && common_shape(array->shape, scores.shape) == scores.shape ? array
                                                                                      : nullptr;
}

std::optional<Value> before_softmax(const Call& call, Scores scores) {
  const std::string& type = call.node.type;
  if (type == "Softmax") {
    const size_t rank = scores.shape.size();
    require(position_in(rank, call.integer("axis", -1)) + 1 == rank, "is not over the keys");
    scores.is_normalized = true;
    return scores;
  }
  const Array* constant = constant_beside(call, scores);
  if (constant == nullptr) return std::nullopt;
  if (type == "Add") {
    require(is_all(constant->values, 0), "gives attention a mask or a bias");
    return scores;
  }
  const bool divides = type == "Div" && call.is_constant(1);
  if ((type != "Mul" && !divides) || constant->values.size() != 1) return std::nullopt;
  scores.scale *= divides ? 1 / constant->values[0] : constant->values[0];
  return scores;
}

// PyTorch's newer exporter guards against rows that a mask leaves empty.
std::optional<Value> after_softmax(const Call& call, const Scores& scores) {
  const std::string& type = call.node.type;
  if (type == "IsNaN") return Array{{}, {0}, true};
  if (type == "Where" && call.is_constant(0) && is_all(call.constant(0).values, 0))
    return call.input(2);
  if (type == "MatMul" && std::holds_alternative<Scores>(call.input(0)))
    return end_attention(call, scores);
  return std::nullopt;
}

}  // namespace

Value begin_attention(const Call& call) {
  constexpr const char* kOtherProduct =
      "multiplies two feature maps as matrices, and not for attention";
  const View& queries = call.view(0);
  const size_t rank = queries.axes.size();
  require(call.node.type == "MatMul" && rank >= 3 && call.view(1).axes.size() == rank,
          kOtherProduct);
  std::vector<size_t> order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[rank - 2], order[rank - 1]);
  const View keys = transposed(call.view(1), order);
  require(is_seen_alike(queries, keys) && ends_in_tokens(queries), kOtherProduct);
  Shape shape = queries.shape();
  shape[rank - 1] = shape[rank - 2];
  return Scores{queries, keys, shape};
}

std::optional<Value> continue_attention(const Call& call) {
  for (const Value* input : call.inputs) {
    const auto* scores = std::get_if<Scores>(input);
    if (scores == nullptr) continue;
    const std::string& type = call.node.type;
    const bool changes_nothing = type == "Identity" ||
                                 (type == "Cast" && is_float_type(call.integer("to", 0))) ||
                                 (type == "Dropout" && call.number("training_mode", 0, 2) == 0);
    if (changes_nothing) return *scores;
    return scores->is_normalized ? after_softmax(call, *scores) : before_softmax(call, *scores);
  }
  return std::nullopt;
}

}  // namespace qat::onnx_import
