#include "core/backends/onnx/writer.h"

#include <ATen/ops/tensor.h>

#include <utility>

#include "core/backends/onnx/layout.h"
#include "core/base/seal.h"

namespace qat {
namespace {

bool fills_storage(const Grid& grid) {
  const float steps = grid.code_max - grid.code_min;
  return steps == 255 || steps == 65535;
}

}  // namespace

at::ScalarType storage_type(float code_min, float code_max) {
  if (code_max - code_min > 255) return code_min < 0 ? at::kShort : at::kUInt16;
  return code_min < 0 ? at::kChar : at::kByte;
}

OnnxWriter::OnnxWriter(const LoweredModel& model, OnnxStyle style)
    : model_(model),
      style_(style),
      in_head_(find_head(model.integers.graph, is_fusable())),
      on_tokens_(find_token_operations(model)) {}

// Pixels go through the operations of normalize_images(), which gives them the same bits.
void OnnxWriter::declare_images(const ModelCard& card) {
  const TensorShape& image = model_.integers.graph.shape(0);
  if (card.input == InputType::kFloat) {
    return onnx_.declare_input(kOnnxInput, {image.channels, image.height, image.width}, at::kFloat);
  }
  onnx_.declare_input(kOnnxInput, {image.height, image.width, image.channels}, at::kByte);
  images_ = onnx_.transpose("input.planes", images_, {0, 3, 1, 2});
  images_ = onnx_.node("Cast", "input.levels", {images_});
  onnx_.set_type("to", at::kFloat);
  const auto by_channel = [&](const char* name, at::ArrayRef<double> values) {
    return onnx_.constant(name, at::tensor(values.slice(0, image.channels), at::kDouble)
                                    .to(at::kFloat)
                                    .view({1, -1, 1, 1}));
  };
  images_ = onnx_.node("Div", "input.shares", {images_, onnx_.scalar("input.white", UINT8_MAX)});
  images_ = onnx_.node("Sub", "input.centred",
                       {images_, by_channel("input.mean", card.preprocessing.mean)});
  images_ = onnx_.node("Div", "input.normalized",
                       {images_, by_channel("input.std", card.preprocessing.stddev)});
}

std::string OnnxWriter::in_other_layout(const LoweredOp& op, std::string value) {
  const auto [channels, height, width] = model_.integers.graph.shape(op.source);
  const std::string name = op.output_name + (is_on_tokens(op) ? ".map" : ".tokens");
  if (!is_on_tokens(op))
    value = onnx_.reshape(name + ".flat", value, {0, channels, height * width});
  value = onnx_.transpose(name + ".turned", value, {0, 2, 1});
  if (is_on_tokens(op))
    value = onnx_.reshape(name + ".shaped", value, {0, channels, height, width});
  return requantized(name, value, op.grid);
}

OnnxFile OnnxWriter::write(const ModelCard& card) && {
  const Graph& graph = model_.integers.graph;
  packs_weights_ = card.packs_weights;
  declare_images(card);
  onnx_.declare_output(kOnnxOutput, {graph.classes()});
  std::vector<std::string> outputs;
  std::map<OpId, std::string> turned;
  for (const LoweredOp& op : model_.ops) {
    std::vector<std::string> inputs;
    inputs.reserve(op.node.inputs.size());
    for (const OpId read : op.node.inputs) {
      // A single token flattens as a single pixel does.
      const bool flattens = in_head_[op.source] && model_.input_shape(op).pixels() == 1;
      const bool fits = flattens || on_tokens_[read] == is_on_tokens(op);
      if (!fits && !turned.contains(read))
        turned[read] = in_other_layout(model_.ops[read], outputs[read]);
      inputs.push_back(fits ? outputs[read] : turned[read]);
    }
    outputs.push_back(write_op(*this, op, std::move(inputs)));
  }
  if (!in_head_.back()) onnx_.node("Flatten", "flatten", {outputs.back()});
  if (const std::optional<Grid>& grid = model_.ops.back().grid;
      grid && !in_head_.back() && !is_qdq()) {
    file_.activations.push_back({kOnnxOutput, {*grid}});
  }
  onnx_.rename_output(kOnnxOutput);
  for (RangedTensor& tensor : file_.activations) {
    if (in_head_.back() && tensor.name == outputs.back()) tensor.name = kOnnxOutput;
  }
  file_.bytes = sealed(onnx_.serialize(card.architecture, to_deployed_metadata(card)));
  return std::move(file_);
}

bool OnnxWriter::fuses(std::initializer_list<std::optional<Grid>> grids) const {
  return is_fusable() && are_bytes(grids);
}

std::string OnnxWriter::clip(const std::string& name, const std::string& value, double low,
                             double high, at::ScalarType type) {
  return onnx_.node(
      "Clip", name,
      {value, onnx_.scalar(name + ".min", low, type), onnx_.scalar(name + ".max", high, type)});
}

std::string OnnxWriter::round_trip(const std::string& name, std::string value, const Grid& grid,
                                   at::ScalarType type, bool clips, float read_scale) {
  // A Clip on floats would keep ONNX Runtime from fusing the operator before it.
  const bool clips_codes = clips && fuses({grid}) && type == at::kByte;
  if (clips && !clips_codes) {
    value = clip(name + ".clip", value, grid.lowest_step() * grid.scale,
                 grid.highest_step() * grid.scale);
  }
  const std::string scale =
      onnx_.scalar(name + (read_scale > 0 ? ".write_scale" : ".scale"), grid.scale);
  const std::string zero_point = onnx_.scalar(name + ".zero_point", grid.zero_point, type);
  value = onnx_.node("QuantizeLinear", name + ".codes", {value, scale, zero_point});
  if (clips_codes) {
    // The tensor of this name has the codes that a trace gives.
    onnx_.rename_output(name + ".unclipped");
    clip(name + ".clip", name + ".unclipped", grid.code_min, grid.code_max, type);
    onnx_.rename_output(value);
  }
  std::string real = onnx_.node(
      "DequantizeLinear", name,
      {value, read_scale > 0 ? onnx_.scalar(name + ".scale", read_scale) : scale, zero_point});
  codes_[real] = {value, zero_point};
  return real;
}

std::string OnnxWriter::quantized(const LoweredOp& op, std::string value, Activation clamp) {
  if (!op.grid) return value;
  const Grid& grid = *op.grid;
  if (is_qdq()) {
    const Grid kept = narrowed(grid, clamp);
    return round_trip(op.output_name, value, kept, storage_type(grid.code_min, grid.code_max),
                      !fills_storage(kept));
  }
  // TIDL takes the threshold, which is one step past the last code.
  if (style_ == OnnxStyle::kClips) {
    value = clip(op.output_name, value, grid.lowest_step() * grid.scale,
                 (grid.highest_step() + 1) * grid.scale);
  }
  file_.activations.push_back({value, {grid}});
  return value;
}

std::string OnnxWriter::requantized(const std::string& name, const std::string& value,
                                    const std::optional<Grid>& grid) {
  if (grid && !is_qdq()) file_.activations.push_back({value, {*grid}});
  if (!grid || !is_qdq()) return value;
  return round_trip(name, value, *grid, storage_type(grid->code_min, grid->code_max), false);
}

std::string OnnxWriter::rescaled(const std::string& name, const std::string& value,
                                 const Grid& grid, float read_scale) {
  return round_trip(name, value, grid, at::kByte, !fills_storage(grid),
                    read_scale != grid.scale ? read_scale : 0);
}

std::string OnnxWriter::steps_of(const std::string& name, const std::string& value) {
  const Codes& codes = codes_.at(value);
  return onnx_.node("DequantizeLinear", name + ".steps",
                    {codes.values, onnx_.scalar(name + ".step", 1), codes.zero_point});
}

Trace onnx_trace(const LoweredModel& model, const std::vector<at::Tensor>& outputs) {
  const std::vector<bool> on_tokens = find_token_operations(model);
  Trace trace;
  for (size_t id = 0; id < model.ops.size(); ++id) {
    const LoweredOp& op = model.ops[id];
    if (!op.grid || op.node.traits().moves_values) continue;
    const at::Tensor steps =
        on_tokens[id] ? outputs[id].flatten(1, 2) : outputs[id].permute({0, 3, 1, 2});
    trace.push_back(
        {op.output_name + ".codes",
         steps.add(op.grid->zero_point).to(storage_type(op.grid->code_min, op.grid->code_max)),
         *op.grid});
  }
  return trace;
}

OnnxFile to_onnx(const ModelCard& card, const LoweredModel& model, OnnxStyle style) {
  ModelCard own = card;
  if (style == OnnxStyle::kPlain || style == OnnxStyle::kClips) own.input = InputType::kFloat;
  return OnnxWriter(model, style).write(own);
}

}  // namespace qat
