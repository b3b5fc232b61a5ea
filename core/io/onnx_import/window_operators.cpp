// Convolutions, linear layers, batch norm and pooling.

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "core/io/onnx_import/attention.h"
#include "core/io/onnx_import/names.h"
#include "core/io/onnx_import/operators.h"

namespace qat::onnx_import {
namespace {

constexpr const char* kMisfit = "has weights that do not fit its input";

Padded padded_input(const Call& call) {
  const auto* padded = std::get_if<Padded>(&call.input(0));
  Padded input = padded != nullptr ? *padded : Padded{call.view(0)};
  require(input.view.is_nchw(), "reads what is not N x C x H x W");
  return input;
}

// Without the padding of a node before it.
Window window_of(const Call& call, const Shape& kernel) {
  const Shape shape = shape_of(call.input(0));
  const Shape strides = call.list("strides", {1, 1});
  const Shape dilations = call.list("dilations", {1, 1});
  const Shape pads = call.list("pads", {0, 0, 0, 0});
  require(kernel.size() == 2 && strides.size() == 2 && dilations.size() == 2 && pads.size() == 4,
          "has a window that is not two-dimensional");
  require(std::ranges::min(pads) >= 0, "crops");
  const std::string rule = call.text("auto_pad", "NOTSET");
  const auto along = [&](size_t index) {
    Axis axis = {kernel[index], strides[index], pads[index], pads[index + 2], dilations[index]};
    if (!rule.starts_with("SAME")) return axis;
    require(axis.stride >= 1, "has a step of 0");
    const int64_t span = count_of({axis.size - 1, axis.dilation}) + 1;
    const int64_t needed = span - 1 - (shape[2 + index] - 1) % axis.stride;
    // Else ONNX Runtime crops, or leaves a pool's dilation out, and the standard does neither.
    require(needed >= -1 && (span == axis.size || call.node.type == "Conv"),
            "has an auto_pad on which runtimes disagree, in place of pads");
    const int64_t total = std::max<int64_t>(needed, 0);
    axis.padding_before = (rule == "SAME_UPPER" ? total : total + 1) / 2;
    axis.padding_after = total - axis.padding_before;
    return axis;
  };
  return {along(0), along(1), call.integer("ceil_mode", 0) != 0};
}

bool has_padding(const Padded& input) { return std::ranges::max(input.margins) > 0; }

// `window`, with the padding of `input` taken on.
Window padded_window(Window window, const Padded& input) {
  const Window alone = window;
  window.height.padding_before += input.margins[0];
  window.width.padding_before += input.margins[1];
  window.height.padding_after += input.margins[2];
  window.width.padding_after += input.margins[3];
  if (!has_padding(input) || !window.ceil_mode) return window;
  // Taken on, padding no longer holds the start of a last window.
  try {
    require_valid(window, true);
    const auto [height, width] = input.view.size;
    const auto [top, left, bottom, right] = input.margins;
    require(slid_over(alone, {1, height, width}) ==
                slid_over(window, {1, height - top - bottom, width - left - right}),
            "rounds up into padding");
  } catch (const Misfit& misfit) {
    throw Unsupported(misfit.what());
  }
  return window;
}

View add_after(const Call& call, const View& input, Layer layer) {
  layer.node.inputs = {call.layers.select(input)};
  const NodeId id = call.layers.add(std::move(layer));
  const TensorShape& shape = call.layers[id].shape;
  return nchw_view(id, input.batch, shape.channels, size_of(shape));
}

// `op` gets its Weights here.
Layer weighted_layer(const Call& call, Op op, const Array& weights) {
  require(!weights.values.empty(), kMisfit);
  Layer layer = {.node = {.name = name_of_module(call.node), .op = std::move(op)},
                 .weights = weights.floats(),
                 .biases = std::vector<float>(weights.shape[0])};
  *layer.node.weights() = {.channels = weights.shape[0],
                           .input_dropout = view_within(call.input(0))->dropout,
                           .init = WeightInit::kUniformFanIn};
  return layer;
}

Value convolution(const Call& call) {
  const Array& weights = call.constant(1);
  require(weights.shape.size() == 4, "has a window that is not two-dimensional");
  const Padded input = padded_input(call);
  require(input.fill == 0, "follows padding that is not zero");
  const Window window = padded_window(window_of(call, {weights.shape[2], weights.shape[3]}), input);
  const int64_t groups = call.integer("group", 1);
  const int64_t channels = weights.shape[0];
  Layer layer = weighted_layer(call, op::Conv{.window = window, .groups = groups}, weights);
  require(groups >= 1 && channels % groups == 0 &&
              groups * weights.shape[1] == input.view.channels.shape[1],
          kMisfit);
  if (call.has(2)) layer.biases = call.constant(2).floats();
  require(std::ssize(layer.biases) == channels, kMisfit);
  return add_after(call, input.view, std::move(layer));
}

// The window that spans these parts of `view`.
Window spanning(const View& view, Parts parts) {
  return {{parts[kHeight] ? view.size.height : 1}, {parts[kWidth] ? view.size.width : 1}};
}

// Gemm and MatMul. One that reads a flattened map is a convolution with a window of that size.
Value linear(const Call& call) {
  if (!call.is_constant(1)) return begin_attention(call);
  const View& input = call.view(0);
  require(call.integer("transA", 0) == 0 && call.constant(1).shape.size() == 2, kMisfit);
  const bool is_transposed = call.integer("transB", 0) != 0;
  Array turned = is_transposed ? Array() : transposed(call.constant(1), {1, 0});
  const Array* given = is_transposed ? &call.constant(1) : &turned;
  require(!input.axes.empty() && !input.axes.back()[kBatch] &&
              input.channels.shape.back() == std::ssize(input.channels.values),
          "does not sum over the channels");
  require(input.shape().back() == given->shape[1], kMisfit);
  if (input.axes.back()[kChannelsLast]) {
    const int64_t channels = input.channels.shape.back();
    turned = transposed(reshaped(*given, {given->shape[0], given->shape[1] / channels, channels}),
                        {0, 2, 1});
    given = &turned;
  }
  const Array& weights = *given;

  const bool is_linear = input.size == MapSize() && input.axes.size() <= 2;
  const op::Conv conv = {.window = spanning(input, input.axes.back())};
  const bool is_by_token = call.layers[input.layer].is_sequence && conv.window == Window();
  const Op of_map = is_by_token ? Op(op::TokenLinear()) : Op(conv);
  Layer layer = weighted_layer(call, is_linear ? Op(op::Linear()) : of_map, weights);
  layer.node.inputs = {call.layers.select(input)};
  Shape channel_shape = input.channels.shape;
  channel_shape.back() = weights.shape[0];
  const auto times = [&](const char* factor, auto& values) {
    const auto number = static_cast<float>(call.number(factor, 1));
    for (float& value : values) value *= number;
  };
  if (call.has(2)) layer.biases = broadcast(call.constant(2), channel_shape, call.budget).floats();
  times("alpha", layer.weights);
  times("beta", layer.biases);
  const NodeId id = call.layers.add(std::move(layer));
  return input.onto(id, size_of(call.layers[id].shape), channel_shape);
}

// This is how NFNets standardize their weights.
Array normalized_constant(const Call& call) {
  Array array = call.constant(0);
  require(array.shape.size() >= 2 && array.shape[0] == 1 && !array.values.empty(), kMisfit);
  const auto channels = static_cast<size_t>(array.shape[1]);
  const size_t count = array.values.size() / channels;
  for (size_t channel = 0; channel < channels; ++channel) {
    const auto given = [&](size_t index) {
      require(call.constant(index).values.size() == channels, kMisfit);
      return call.constant(index).values[channel];
    };
    const auto row = std::span(array.values).subspan(channel * count, count);
    double mean = given(3);
    double variance = given(4);
    if (call.integer("training_mode", 0) != 0) {
      mean = variance = 0;
      for (const double x : row) mean += x / static_cast<double>(count);
      for (const double x : row) variance += (x - mean) * (x - mean) / static_cast<double>(count);
    }
    const double scale = given(1) / std::sqrt(variance + call.number("epsilon", 1e-5));
    const double shift = given(2) - scale * mean;
    for (double& x : row) x = scale * x + shift;
  }
  return array;
}

Value batch_norm(const Call& call) {
  if (call.is_constant(0)) return normalized_constant(call);
  const View& input = call.view(0);
  const size_t channels = input.channels.values.size();
  require(input.axes.size() >= 2 && input.axes[1].none() &&
              std::cmp_equal(input.channels.shape[1], channels),
          "does not normalize channels");
  Layer layer = call.layers.per_channel(call.layers.select(input));
  size_t index = 0;
  for (std::vector<float>* array : {&layer.gammas, &layer.biases, &layer.means, &layer.variances}) {
    *array = call.constant(++index).floats();
    require(array->size() == channels, kMisfit);
  }
  // ONNX's momentum is the share that is kept, and PyTorch's the share that is new.
  const BatchNorm norm = {name_of_module(call.node), call.number("epsilon", 1e-5),
                          1 - call.number("momentum", 0.9)};
  require(norm.eps > 0 && norm.eps < HUGE_VAL && norm.momentum >= 0 && norm.momentum <= 1,
          "has an impossible epsilon or momentum");
  layer.node.weights()->norm = norm;
  layer.node.name = norm.name + "_scale";
  return input.onto(call.layers.add(std::move(layer)));
}

// Zeros that no window can take on, as before the pool of Keras's ResNet50V2, get their own layer.
Padded with_zeros_added(const Call& call, const Padded& input) {
  Layer layer = call.layers.per_channel(call.layers.select(input.view));
  layer.kind = Layer::Kind::kPlain;
  layer.node.name = name_of_step(call.node) + "_padding";
  std::get<op::Conv>(layer.node.op).window = padded_window({}, input);
  return {add_after(call, input.view, std::move(layer))};
}

Value max_pool(const Call& call) {
  Padded input = padded_input(call);
  const Activation before = call.layers[input.view.layer].node.activation();
  constexpr double kLowestHalf = -65504;
  if (has_padding(input) && input.fill == 0 && !is_relu(before))
    input = with_zeros_added(call, input);
  require(!has_padding(input) || input.fill <= (is_relu(before) ? 0 : kLowestHalf),
          "follows padding that could be the maximum");
  const Window window = padded_window(window_of(call, call.list("kernel_shape", {})), input);
  return add_after(call, input.view, {.node = {.op = op::MaxPool{window}}});
}

// Cells that do not count may as well be those over which a last window hangs. That is how Keras's
// uneven padding can be had. Where the result has another size, `window` stays as it is.
Window with_even_padding(const Window& window, MapSize size) {
  Window even = window;
  even.ceil_mode = true;
  for (Axis* axis : {&even.height, &even.width}) axis->padding_after = axis->padding_before;
  try {
    require_valid(window, true);
    const TensorShape map = {1, size.height, size.width};
    return slid_over(even, map) == slid_over(window, map) ? even : window;
  } catch (const Misfit&) {
    return window;
  }
}

// As the last pool of the Model Zoo's Inception does, which is larger than its map.
bool takes_in_once(const Axis& axis, int64_t extent) {
  return axis.dilation == 1 && axis.stride > 0 &&
         axis.size == axis.padding_before + extent + axis.padding_after;
}

Value average_pool(const Call& call) {
  const Padded input = padded_input(call);
  Window window = window_of(call, call.list("kernel_shape", {}));
  if (!has_padding(input) && !window.has_padding()) {
    if (window == Window{.ceil_mode = window.ceil_mode}) return input.view;
    if (MapSize{window.height.size, window.width.size} == input.view.size) {
      return add_after(call, input.view, {.node = {.op = op::GlobalAveragePool()}});
    }
  }
  const bool counts_padding = call.integer("count_include_pad", 0) != 0;
  if (!counts_padding && !has_padding(input) && !window.has_plain_padding()) {
    if (takes_in_once(window.height, input.view.size.height) &&
        takes_in_once(window.width, input.view.size.width) && !window.ceil_mode) {
      return add_after(call, input.view, {.node = {.op = op::GlobalAveragePool()}});
    }
    window = with_even_padding(window, input.view.size);
  }
  window.counts_padding = !window.has_padding() || counts_padding;
  require(input.fill == 0 && (window.counts_padding || !has_padding(input)),
          "follows padding that it cannot take on");
  window = padded_window(window, input);
  View output = add_after(call, input.view, {.node = {.op = op::AveragePool{window}}});
  for (const Axis& axis : {window.height, window.width}) {
    require(axis.widest_padding() < axis.size, "has padding as wide as its window");
  }
  return output;
}

View reduced(const Call& call, const std::vector<size_t>& axes, bool is_max) {
  const View& input = call.view(0);
  Parts parts;
  for (const size_t axis : axes) {
    require(!input.axes[axis][kBatch] && input.channels.shape[axis] == 1,
            "reduces channels or images, not pixels");
    parts |= input.axes[axis];
  }
  if (call.layers[input.layer].is_pooled) return input;
  const Window window = spanning(input, parts);
  const bool is_global = !is_max && window.covers({1, input.size.height, input.size.width});
  Node node = {.inputs = {call.layers.select(input)}, .op = op::GlobalAveragePool()};
  if (!is_global) node.op = is_max ? Op(op::MaxPool{window}) : Op(op::AveragePool{window});
  const NodeId id = call.layers.add({.node = node, .needs_exported_size = !is_global});
  return input.onto(id, size_of(call.layers[id].shape), input.channels.shape);
}

Value global_pool(const Call& call) {
  std::vector<size_t> axes;
  for (size_t axis = 2; axis < call.view(0).axes.size(); ++axis) axes.push_back(axis);
  return reduced(call, axes, call.node.type == "GlobalMaxPool");
}

Value reduce(const Call& call) {
  const Shape old = shape_of(call.input(0));
  const std::vector<size_t> axes = call.axes(old.size(), 1);
  require(!axes.empty(), "names no axes");
  Shape shape;
  for (size_t axis = 0; axis < old.size(); ++axis) {
    const bool is_reduced = std::ranges::count(axes, axis) > 0;
    if (!is_reduced || call.integer("keepdims", 1) != 0)
      shape.push_back(is_reduced ? 1 : old[axis]);
  }
  const bool is_max = call.node.type == "ReduceMax";
  if (is_max || !call.is_constant(0)) return reshaped(reduced(call, axes, is_max), shape);
  return reshaped(averaged(call.constant(0), axes, call.budget), shape);
}

}  // namespace

Operators window_operators() {
  return {{"AveragePool", average_pool},
          {"BatchNormalization", batch_norm},
          {"Conv", convolution},
          {"Gemm", linear},
          {"GlobalAveragePool", global_pool},
          {"GlobalMaxPool", global_pool},
          {"MatMul", linear},
          {"MaxPool", max_pool},
          {"ReduceMax", reduce},
          {"ReduceMean", reduce}};
}

}  // namespace qat::onnx_import
