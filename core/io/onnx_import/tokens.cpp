#include "core/io/onnx_import/tokens.h"

#include <algorithm>
#include <span>

namespace qat::onnx_import {
namespace {

bool is_batch_of_tokens(const View& view) {
  return view.axes.size() == 3 && ends_in_tokens(view) && view.channels.shape[0] == 1;
}

// `view` must be a batch of tokens.
View after_token_layer(const Call& call, const View& view, Layer layer) {
  layer.node.inputs = {call.layers.select(view)};
  const NodeId id = call.layers.add(std::move(layer));
  View result = view.onto(id, size_of(call.layers[id].shape), view.channels.shape);
  result.axes[1] = Parts().set(kWidth);
  return result;
}

bool reads_one_token(const Layers& layers, const Layer& layer) {
  return layer.node.is<op::Linear>() && layers[layer.node.input()].node.is<op::TokenSelect>();
}

}  // namespace

bool ends_in_tokens(const View& view) {
  const size_t rank = view.axes.size();
  const Parts pixels = Parts().set(kHeight, view.size.height > 1).set(kWidth, view.size.width > 1);
  return rank >= 2 && view.axes[rank - 1].none() && view.axes[rank - 2] == pixels &&
         view.channels.shape[rank - 2] == 1 && !view.channels.values.empty();
}

View with_class_tokens(const Call& call, size_t axis) {
  const View& patches = call.view(call.inputs.size() - 1);
  require(axis == 1 && is_batch_of_tokens(patches), "joins a constant that is no class token");
  std::vector<Array> parts;
  for (size_t index = 0; index + 1 < call.inputs.size(); ++index)
    parts.push_back(call.constant(index));
  require(parts[0].shape.size() == 3, "has inputs whose shapes do not fit");
  const Array all = concatenated(parts, 1);
  const Array own = taken(all, 0, {0}, call.budget);
  const Shape shape = {patches.batch, all.shape[1], patches.channels.shape[2]};
  require(all.shape == shape && broadcast(own, shape, call.budget).values == all.values,
          "has class tokens that differ from image to image");
  return after_token_layer(call, patches,
                           {.node = {.name = "cls_token", .op = op::ClassTokens{shape[1]}},
                            .plain_parameters = {own.floats()}});
}

std::optional<View> with_positions(const Call& call, const View& view, const Array& constant) {
  const size_t rank = constant.shape.size();
  if (!is_batch_of_tokens(view) || rank < 2 || constant.shape[rank - 2] <= 1) return std::nullopt;
  Shape shape = view.shape();
  shape[0] = 1;
  return after_token_layer(call, view,
                           {.node = {.name = "pos_embed", .op = op::Positions()},
                            .plain_parameters = {broadcast(constant, shape, call.budget).floats()},
                            .needs_exported_size = true});
}

std::optional<View> some_tokens(const Call& call, const View& view, size_t axis,
                                const std::vector<int64_t>& indices) {
  const Layer& layer = call.layers[view.layer];
  if (!layer.is_sequence || view.size != size_of(layer.shape) || indices.empty() ||
      view.axes[axis] != Parts().set(kWidth) || view.channels.shape[axis] != 1) {
    return std::nullopt;
  }
  const int64_t count = std::ssize(indices);
  const auto first = static_cast<int64_t>(position_in(view.size.width, indices[0]));
  require(indices == numbered({count}, indices[0]).integers(),
          "picks tokens that are not in a row");
  const bool is_the_rest = count > 1 && first + count == view.size.width;
  const op::TokenSelect select = {first, is_the_rest ? op::TokenSelect::kTheRest : count};
  View result = view;
  result.layer = call.layers.add(
      {.node = {.inputs = {view.layer}, .op = select}, .needs_exported_size = true});
  result.size.width = count;
  result.axes[axis].set(kWidth, count > 1);
  return result;
}

std::optional<NodeId> joined_heads(Layers& layers, NodeId first, NodeId second) {
  if (!reads_one_token(layers, layers[first]) || !reads_one_token(layers, layers[second]))
    return std::nullopt;
  const NodeId features =
      layers.add({.node = {.inputs = {layers[first].node.input(), layers[second].node.input()},
                           .op = op::Concat()}});
  Layer head = {.node = layers[first].node};
  head.node.inputs = {features};
  for (size_t row = 0; row < layers[first].biases.size(); ++row) {
    head.biases.push_back(layers[first].biases[row] + layers[second].biases[row]);
    for (const NodeId id : {first, second}) {
      const size_t columns = layers[id].weights.size() / layers[id].biases.size();
      std::ranges::copy(std::span(layers[id].weights).subspan(row * columns, columns),
                        std::back_inserter(head.weights));
    }
  }
  return layers.add(std::move(head));
}

}  // namespace qat::onnx_import
