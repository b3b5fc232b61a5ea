#include "core/backends/tflite/translation.h"

#include <ATen/ops/full.h>
#include <ATen/ops/tensor.h>

#include "core/quant/narrowed_grid.h"

namespace qat::tflite {
namespace {

TensorShape with_padding(TensorShape map, const Window& window) {
  map.height += window.height.padding_before + window.height.padding_after;
  map.width += window.width.padding_before + window.width.padding_after;
  return map;
}

bool is_same(const Window& slid, const TensorShape& map) { return padded_same(slid, map) == slid; }

}  // namespace

Window as_slid(Window window, const TensorShape& map) {
  const TensorShape result = slid_over(window, map);
  const auto trim = [](Axis& axis, int64_t input, int64_t output) {
    const int64_t end = (output - 1) * axis.stride + (axis.size - 1) * axis.dilation + 1;
    axis.padding_after = std::max<int64_t>(end - axis.padding_before - input, 0);
  };
  trim(window.height, map.height, result.height);
  trim(window.width, map.width, result.width);
  return {window.height, window.width};
}

bool has_one_divisor(const Window& window, const TensorShape& map) {
  const Window slid = as_slid(window, map);
  return !slid.has_padding() ||
         (window.counts_padding && slid.height.padding_after <= window.height.padding_after &&
          slid.width.padding_after <= window.width.padding_after);
}

bool fits_own_pool(const Window& window, const TensorShape& map) {
  return !(window.counts_padding && window.has_padding()) && is_same(as_slid(window, map), map);
}

bool is_on_codes(const LoweredModel& model, const LoweredOp& op) {
  const Node& node = op.node;
  const auto has_grid = [&](OpId read) { return model.ops[read].grid.has_value(); };
  if (node.has_weights() ? !model.integers.nodes[op.source].weight_scales.defined()
                         : is_float_only(node)) {
    return false;
  }
  return op.grid && !node.rescales() && !node.inputs.empty() &&
         std::ranges::all_of(node.inputs, has_grid);
}

FileT translate(const LoweredModel& model, Runtime runtime, bool packs_weights) {
  const Graph& graph = model.integers.graph;
  Builder file;
  std::vector<ValueId> values = {
      file.activation(kInputName, nhwc(graph.shape(0)), model.ops.front().grid)};
  for (const LoweredOp& op : std::span(model.ops).subspan(1)) {
    std::vector<ValueId> inputs;
    inputs.reserve(op.node.inputs.size());
    for (const OpId read : op.node.inputs) inputs.push_back(values[read]);
    values.push_back(Translator(file, model, op, inputs, runtime, packs_weights).translate());
  }
  const Shape shape = {1, graph.classes()};
  const ValueId logits =
      file.call(Code::Reshape, {values.back(), file.integers("logits.shape", shape)},
                file.activation(kOutputName, shape, model.ops.back().grid));
  return std::move(file).finish({values.front()}, logits);
}

FileT translate(const LoweredModel& model, const LoweredOp& op, Runtime runtime) {
  Builder file;
  std::vector<ValueId> inputs;
  for (const OpId read : op.node.inputs) {
    const LoweredOp& from = model.ops[read];
    inputs.push_back(file.activation(from.output_name,
                                     nhwc(model.integers.graph.shape(from.source)), from.grid));
  }
  const ValueId output = Translator(file, model, op, inputs, runtime, false).translate();
  return std::move(file).finish(inputs, output);
}

Translator::Translator(Builder& file, const LoweredModel& model, const LoweredOp& op,
                       std::vector<ValueId> inputs, Runtime runtime, bool packs_weights)
    : file_(file),
      model_(model),
      op_(op),
      inputs_(std::move(inputs)),
      runtime_(runtime),
      packs_weights_(packs_weights),
      grid_(is_on_codes(model, op) ? op.grid : std::nullopt) {}

ValueId Translator::translate() && {
  if (!grid_) {
    for (ValueId& input : inputs_) input = dequantized(input);
  }
  const ValueId result = std::visit([this](const auto& kind) { return write(kind); }, op_.node.op);
  if (grid_ || !op_.grid) return result;
  return file_.call(Code::Quantize, {result},
                    file_.activation(op_.output_name, nhwc(own_shape()), op_.grid));
}

TensorShape Translator::map_of(ValueId id) const {
  const std::vector<int32_t>& shape = file_[id].shape;
  return {shape[3], shape[1], shape[2]};
}

Grid Translator::grid_at(ValueId id) const { return grid_of(file_[id]).value_or(Grid()); }

bool Translator::is_on(ValueId id, const Grid& grid) const {
  return grid_at(id).scale == grid.scale && grid_at(id).lowest_step() == grid.lowest_step();
}

const TensorShape& Translator::own_shape() const { return model_.integers.graph.shape(op_.source); }

// A grid that was fitted to a ReLU's output clips where the ReLU does.
Clamp Translator::own_clamp() const {
  const Activation activation = op_.node.activation();
  if (!is_relu(activation)) return Clamp::kNone;
  if (const std::optional<Grid>& grid = grid_) {
    const Grid narrow = narrowed(*grid, activation);
    if (narrow.code_max == grid->code_max)
      return narrow.code_min == grid->code_min ? Clamp::kNone : Clamp::kRelu;
  }
  return activation == Activation::kRelu ? Clamp::kRelu : Clamp::kRelu6;
}

ValueId Translator::own_output() {
  const bool is_last = grid_ || !op_.grid;
  return file_.activation(is_last ? op_.output_name : name(".real"), nhwc(own_shape()), grid_);
}

ValueId Translator::inner(const char* suffix, const TensorShape& map,
                          const std::optional<Grid>& grid) {
  return file_.activation(name(suffix), nhwc(map), grid);
}

ValueId Translator::pad(const Window& window, ValueId input, bool with_lowest) {
  const Axis& down = window.height;
  const Axis& across = window.width;
  const ValueId sides = file_.constant(
      name(".padding"), at::tensor(Shape{0, 0, down.padding_before, down.padding_after,
                                         across.padding_before, across.padding_after, 0, 0})
                            .to(at::kInt)
                            .view({4, 2}));
  const ValueId output =
      inner(".padded", with_padding(map_of(input), window), grid_of(file_[input]));
  if (with_lowest && !grid_) {
    const at::Tensor lowest = at::full({1}, std::numeric_limits<float>::lowest(), at::kFloat);
    return file_.call(Code::PadV2, {input, sides, file_.constant(name(".lowest"), lowest)}, output);
  }
  if (!with_lowest || grid_at(input).lowest_step() == 0) {
    return file_.call(Code::Pad, {input, sides}, output);
  }
  return file_.call(Code::PadV2, {input, sides, file_.lowest_code(name(".lowest"), grid_at(input))},
                    output);
}

// At a stride of 2, PyTorch's padding is not the one that LiteRT calls SAME.
std::pair<ValueId, Padding> Translator::padded_for(const Window& window, ValueId input,
                                                   bool with_lowest) {
  const Window slid = as_slid(window, map_of(input));
  if (!slid.has_padding()) return {input, Padding::kValid};
  if (is_same(slid, map_of(input))) return {input, Padding::kSame};
  return {pad(slid, input, with_lowest), Padding::kValid};
}

ValueId Translator::convolve(ValueId input, const Layer& layer, ValueId output, Clamp clamp) {
  const bool is_wide = file_[input].type == Type::kInt16;
  const at::Tensor units = layer.scales.mul(grid_at(input).scale);
  at::Tensor biases = layer.biases;
  if (grid_ && biases.is_floating_point()) biases = biases.to(at::kDouble).div(units).round();
  const int64_t channels = map_of(input).channels;
  const bool is_depthwise = layer.groups == channels && (channels > 1 || layer.codes.size(0) == 1);
  const auto [read, padding] = padded_for(layer.window, input, /*with_lowest=*/false);
  std::vector<ValueId> inputs = {
      read,
      file_.codes(
          name(".weight"),
          is_depthwise ? layer.codes.permute({1, 2, 3, 0}) : layer.codes.permute({0, 2, 3, 1}),
          layer.scales, is_depthwise ? 3 : 0, layer.two_a_byte && !is_wide),
      grid_ ? file_.codes(name(".bias"), biases.to(is_wide ? at::kLong : at::kInt), units)
            : file_.constant(name(".bias"), biases.to(at::kFloat))};
  if (!grid_) inputs[1] = dequantized(inputs[1]);
  const auto slid = [&, padding = padding](auto options) {
    options.padding = padding;
    options.stride_down = static_cast<int>(layer.window.height.stride);
    options.stride_across = static_cast<int>(layer.window.width.stride);
    options.dilation_down = static_cast<int>(layer.window.height.dilation);
    options.dilation_across = static_cast<int>(layer.window.width.dilation);
    options.clamp = clamp;
    return options;
  };
  if (!is_depthwise) return file_.call(Code::Conv2D, inputs, output, slid(ConvOptionsT()));
  return file_.call(Code::DepthwiseConv2D, inputs, output,
                    slid(DepthwiseOptionsT{.outputs_for_each_input =
                                               static_cast<int>(layer.codes.size(0) / channels)}));
}

// As a depthwise layer, which every runtime and accelerator has. XNNPACK's own conversions keep
// only 8 bits of their factor.
ValueId Translator::affine(ValueId input, ValueId output, Clamp clamp, float factor, float shift) {
  if (!grid_) return float_affine(input, output, clamp, factor, shift);
  const int64_t channels = map_of(input).channels;
  return convolve(input,
                  {.codes = at::full({channels, 1, 1, 1}, INT8_MAX, at::kChar),
                   .scales = at::full({channels}, factor / INT8_MAX, at::kFloat),
                   .biases = at::full({channels}, shift, at::kFloat),
                   .groups = channels},
                  output, clamp);
}

ValueId Translator::onto_own_grid(ValueId input, const char* suffix) {
  if (!grid_ || is_on(input, *grid_)) return input;
  return affine(input, inner(suffix, map_of(input), grid_), Clamp::kNone);
}

ValueId Translator::reshaped(ValueId input, const Shape& shape) {
  if (shape_of(file_[input]) == shape) return input;
  return file_.call(Code::Reshape, {input, file_.integers(name(".shape"), shape)},
                    file_.activation(name(".shaped"), shape, grid_of(file_[input])));
}

ValueId Translator::slice(ValueId input, int axis, int64_t first, ValueId output) {
  const Shape shape = shape_of(file_[output]);
  Shape begin(shape.size());
  begin[axis] = first;
  return file_.call(
      Code::Slice,
      {input, file_.integers(name(".begin"), begin), file_.integers(name(".size"), shape)}, output);
}

}  // namespace qat::tflite
