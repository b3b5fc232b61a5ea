#include "core/backends/onnx_export.h"

#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros_like.h>
#include <fmt/format.h>

#include <map>
#include <numbers>
#include <utility>

#include "core/deploy/curve_table.h"
#include "core/backends/onnx_builder.h"
#include "core/backends/onnx_layout.h"

namespace qat {
namespace {

struct Version {
  int64_t opset;
  int64_t ir;
};

// The first to have per-channel scales, and so the most widely read; and the first with 16 bits.
constexpr Version kByteVersion = {13, 7};
constexpr Version kWideVersion = {21, 10};

at::ScalarType storage_type(float code_min, float code_max) {
  if (code_max - code_min > 255) return code_min < 0 ? at::kShort : at::kUInt16;
  return code_min < 0 ? at::kChar : at::kByte;
}

bool fills_storage(const Grid& grid) {
  const float steps = grid.code_max - grid.code_min;
  return steps == 255 || steps == 65535;
}

void describe_batch(onnx::Value& value, const char* name, const std::vector<int64_t>& shape) {
  value.set_name(name);
  onnx::Value::TensorType& type = *value.mutable_type()->mutable_tensor_type();
  type.set_elem_type(onnx::FLOAT);
  type.mutable_shape()->add_dim()->set_dim_param("batch");
  for (const int64_t extent : shape) type.mutable_shape()->add_dim()->set_dim_value(extent);
}

struct Codes {
  std::string values;
  std::string zero_point;
};

class GraphWriter {
 public:
  GraphWriter(const ModelCard& card, const IntegerModel& model, OnnxStyle style, OnnxBuilder& onnx,
              OnnxFile& file)
      : model_(model),
        style_(style),
        onnx_(onnx),
        file_(file),
        sizes_(map_sizes(card)),
        in_head_(find_head(model.graph, sizes_, model.placement.numerics)) {}

  void write() {
    for (NodeId id = 0; id < model_.graph.size(); ++id) {
      outputs_.push_back(write_output(id, write_operator(id)));
    }
    if (!in_head_.back()) onnx_.node("Flatten", "flatten", {outputs_.back()});
    onnx_.rename_output(kOnnxOutput);
    for (RangedTensor& tensor : file_.activations) {
      if (in_head_.back() && tensor.name == outputs_.back()) tensor.name = kOnnxOutput;
    }
  }

 private:
  std::string clip(const std::string& name, const std::string& value, double low, double high,
                   at::ScalarType type = at::kFloat) {
    return onnx_.node(
        "Clip", name,
        {value, onnx_.scalar(name + ".min", low, type), onnx_.scalar(name + ".max", high, type)});
  }

  // Keeps to the codes of `grid`. `read_scale`, if given, is what they are then read at.
  std::string round_trip(const std::string& name, std::string value, const Grid& grid,
                         at::ScalarType type, bool clips, float read_scale = 0) {
    // A Clip on floats would keep ONNX Runtime from fusing the operator before it.
    const bool clips_codes = clips && model_.runs_on_bytes({grid}) && type == at::kByte;
    if (clips && !clips_codes) {
      value = clip(name + ".clip", value, grid.lowest_step() * grid.scale,
                   grid.highest_step() * grid.scale);
    }
    const std::string scale =
        onnx_.scalar(name + (read_scale > 0 ? ".write_scale" : ".scale"), grid.scale);
    const std::string zero_point = onnx_.scalar(name + ".zero_point", grid.zero_point, type);
    value = onnx_.node("QuantizeLinear", name + ".codes", {value, scale, zero_point});
    if (clips_codes) value = clip(name + ".clip", value, grid.code_min, grid.code_max, type);
    std::string real = onnx_.node(
        "DequantizeLinear", name,
        {value, read_scale > 0 ? onnx_.scalar(name + ".scale", read_scale) : scale, zero_point});
    codes_[real] = {value, zero_point};
    return real;
  }

  // For values that are already on the grid, which a QDQ file has to say again.
  std::string requantized(const std::string& name, const std::string& value,
                          const std::optional<Grid>& grid) {
    if (!grid || style_ != OnnxStyle::kQdq) return value;
    return round_trip(name, value, *grid, storage_type(grid->code_min, grid->code_max), false);
  }

  // A QDQ file also applies `clamp`.
  std::string quantized(const std::string& name, std::string value, const Grid& grid, int quantizer,
                        Activation clamp = Activation::kNone) {
    if (style_ == OnnxStyle::kQdq) {
      const Grid kept = narrowed(grid, clamp);
      return round_trip(name, value, kept, storage_type(grid.code_min, grid.code_max),
                        !fills_storage(kept));
    }
    // TIDL takes the threshold, which is one step past the last code.
    if (style_ == OnnxStyle::kClips) {
      value = clip(name, value, grid.lowest_step() * grid.scale,
                   (grid.highest_step() + 1) * grid.scale);
    }
    file_.activations.push_back({value, model_.placement.quantizers[quantizer].spec, {grid}});
    return value;
  }

  std::string write_activation(const Node& node, const std::string& x) {
    int parts = 0;
    const auto op = [&](const char* type, const std::vector<std::string>& inputs) {
      return onnx_.node(type, fmt::format("{}.activation{}", node.name, parts++), inputs);
    };
    const auto number = [&](double value) { return onnx_.scalar(node.name + ".constant", value); };
    const auto with_alpha = [&](const char* type, double alpha) {
      std::string result = op(type, {x});
      onnx_.set_float("alpha", alpha);
      return result;
    };
    switch (node.activation) {
      case Activation::kNone:
        break;
      case Activation::kRelu:
        return op("Relu", {x});
      case Activation::kRelu6:
        return clip(node.name + ".relu6", x, 0, 6);
      case Activation::kHardSwish:
        return op("Mul", {x, with_alpha("HardSigmoid", 1.0 / 6)});
      case Activation::kHardSigmoid:
        return with_alpha("HardSigmoid", 1.0 / 6);
      case Activation::kLeakyRelu:
        return with_alpha("LeakyRelu", node.leak);
      case Activation::kSilu:
        return op("Mul", {x, op("Sigmoid", {x})});
      case Activation::kSigmoid:
        return op("Sigmoid", {x});
      case Activation::kTanh:
        return op("Tanh", {x});
      case Activation::kErfGelu: {
        const std::string erf = op("Erf", {op("Div", {x, number(std::numbers::sqrt2)})});
        return op("Mul", {op("Mul", {x, op("Add", {erf, number(1)})}), number(0.5)});
      }
      case Activation::kGelu: {
        const std::string bend = op("Mul", {op("Mul", {x, x}), number(1.59576912 * 0.044715)});
        return op("Mul",
                  {x, op("Sigmoid", {op("Mul", {x, op("Add", {bend, number(1.59576912)})})})});
      }
    }
    return x;
  }

  std::string write_hard_gate(const std::string& name, const std::string& x, const Grid& gate) {
    const std::string three = onnx_.node("DequantizeLinear", name + ".three",
                                         {onnx_.scalar(name + ".three.codes", 1, at::kByte),
                                          onnx_.scalar(name + ".three.scale", kThreeGrid.scale),
                                          onnx_.scalar(name + ".three.zero_point", 0, at::kByte)});
    const Grid sum = narrowed(before_division_by_six(gate), Activation::kRelu6);
    return round_trip(name, onnx_.node("Add", name + ".sum", {x, three}), sum, at::kByte,
                      !fills_storage(sum), gate.scale);
  }

  // For the results of a smooth activation, which may be rounded at a scale of their own.
  std::string tabulated(const std::string& name, const std::string& value, const CurveTable& table,
                        Grid grid) {
    const float read_scale = std::exchange(grid.scale, table.write_scale);
    return round_trip(name, value, grid, at::kByte, !fills_storage(grid),
                      read_scale != grid.scale ? read_scale : 0);
  }

  // The activation, and the output's quantizer.
  std::string write_output(NodeId id, const std::string& value) {
    const Node& node = model_.graph[id];
    const std::string name = node.name + ".output";
    const std::optional<Grid>& grid = model_.nodes[id].output;
    if (node.only_moves_values()) return requantized(name, value, grid);
    if (!grid) return write_activation(node, value);

    const int quantizer = model_.placement[id].output;
    const bool on_bytes = style_ == OnnxStyle::kQdq && model_.runs_on_bytes({grid});
    // No Relu is written: the grid clips where it does. But ONNX Runtime would merge two grids that
    // no node stands between.
    const bool only_activates = node.op == Op::kPointwise && node.residual == kNoNode;
    if (on_bytes && !is_curved(node.activation) && !only_activates) {
      return quantized(name, value, *grid, quantizer, node.activation);
    }
    const std::optional<CurveTable> table = on_bytes ? curve_table(model_, id) : std::nullopt;
    if (!on_bytes || !model_.has_byte_gate(id)) {
      const std::string activated = write_activation(node, value);
      return table ? tabulated(name, activated, *table, *grid)
                   : quantized(name, activated, *grid, quantizer);
    }
    if (node.activation == Activation::kHardSigmoid) return write_hard_gate(name, value, *grid);
    const std::string gate =
        table ? tabulated(node.name + ".gate",
                          onnx_.node("Sigmoid", node.name + ".sigmoid", {value}), *table, kGateGrid)
              : write_hard_gate(node.name + ".gate", value, kGateGrid);
    return quantized(name, onnx_.node("Mul", node.name + ".gated", {value, gate}), *grid,
                     quantizer);
  }

  std::string dequantized(const std::string& name, const at::Tensor& codes,
                          const at::Tensor& scales, const at::Tensor& zero_points,
                          bool per_channel) {
    const auto shaped = [&](const at::Tensor& values) { return per_channel ? values : values[0]; };
    std::string result = onnx_.node(
        "DequantizeLinear", name,
        {onnx_.constant(name + ".codes", codes), onnx_.constant(name + ".scale", shaped(scales)),
         onnx_.constant(name + ".zero_point", shaped(zero_points).to(codes.scalar_type()))});
    if (per_channel) onnx_.set_int("axis", 0);
    return result;
  }

  std::string write_weights(NodeId id) {
    const IntegerNode& layer = model_.nodes[id];
    const std::string name = model_.graph[id].name + ".weight";
    std::vector<int64_t> shape = layer.weights.sizes().vec();
    shape.resize(4, 1);
    if (in_head_[id]) shape = {shape[0], model_.graph.fan_in(id)};
    const std::optional<QuantizerSpec>& spec = model_.placement[id].weights;
    if (!spec) return onnx_.constant(name, layer.weights.view(shape));

    const Scheme& scheme = spec->scheme;
    const at::Tensor& scales = layer.weight_scales;
    const at::Tensor zero_points =
        scheme.has_zero_point() ? layer.weight_zero_points : at::zeros_like(scales, at::kInt);
    if (style_ != OnnxStyle::kQdq) {
      const at::Tensor real = layer.weight_steps().flatten(1).mul(scales.unsqueeze(1));
      file_.weights.push_back({onnx_.constant(name, real.view(shape)), *spec});
      for (int64_t c = 0; c < (spec->per_channel ? scales.numel() : 1); ++c) {
        file_.weights.back().grids.push_back({scales[c].item<float>(), zero_points[c].item<float>(),
                                              scheme.code_min, scheme.code_max});
      }
      return file_.weights.back().name;
    }
    const at::Tensor codes = layer.weights.to(storage_type(scheme.code_min, scheme.code_max));
    if (scheme.symmetric || !spec->per_channel) {
      return dequantized(name, codes.view(shape), scales, zero_points, spec->per_channel);
    }
    // ONNX Runtime would pick an integer kernel that then refuses a zero point for each channel.
    return onnx_.node("Reshape", name + ".shaped",
                      {dequantized(name, codes.view({shape[0], 1, -1}), scales, zero_points, true),
                       onnx_.constant(name + ".shape", at::tensor(shape, at::kLong))});
  }

  std::string write_biases(NodeId id) {
    const Node& node = model_.graph[id];
    const IntegerNode& layer = model_.nodes[id];
    const std::optional<Grid>& input = model_.nodes[node.input].output;
    const std::optional<QuantizerSpec>& spec = model_.placement[id].weights;
    const std::string name = node.name + ".bias";
    if (layer.biases.is_floating_point() || !input || !spec)
      return onnx_.constant(name, layer.biases);
    const at::Tensor scales = layer.weight_scales.mul(input->scale);
    if (style_ != OnnxStyle::kQdq) return onnx_.constant(name, scales.mul(layer.biases));
    return dequantized(name, layer.biases, scales, at::zeros_like(scales), spec->per_channel);
  }

  // ONNX Runtime quantizes the float weights and biases of a layer that reads codes, even where the
  // biases then overflow. A Clip that changes no value hides the codes from it.
  std::string fenced(const Node& reader, const std::string& value) {
    const std::optional<Grid>& grid = model_.nodes[reader.input].output;
    if (!grid || style_ != OnnxStyle::kQdq || !model_.placement.numerics.onnx_kernels)
      return value;
    return clip(reader.name + ".fence", value, grid->lowest_step() * grid->scale,
                grid->highest_step() * grid->scale);
  }

  std::string write_layer(NodeId id) {
    const Node& node = model_.graph[id];
    const IntegerNode& layer = model_.nodes[id];
    std::vector<std::string> inputs = {outputs_[node.input]};
    if (in_head_[id] && !in_head_[node.input]) {
      inputs[0] =
          requantized(node.name + ".input", onnx_.node("Flatten", node.name + ".flatten", inputs),
                      model_.nodes[node.input].output);
    }
    if (layer.biases.is_floating_point()) inputs[0] = fenced(node, inputs[0]);
    inputs.push_back(write_weights(id));
    if (!layer.gains.defined()) inputs.push_back(write_biases(id));
    std::string value = onnx_.node(in_head_[id] ? "Gemm" : "Conv", node.name, inputs);
    if (in_head_[id]) {
      onnx_.set_int("transB", 1);
    } else {
      onnx_.set_window(node.window);
      onnx_.set_int("group", node.groups);
    }
    if (layer.gains.defined()) {
      const auto apply = [&](const char* op, const std::string& name, const at::Tensor& values) {
        const at::Tensor shaped = in_head_[id] ? values : values.view({-1, 1, 1});
        value = onnx_.node(op, name + ".applied", {value, onnx_.constant(name, shaped)});
      };
      apply("Mul", node.name + ".gain", layer.gains);
      apply("Add", node.name + ".bias", layer.biases);
    }
    if (!layer.inner) return value;
    const int quantizer = model_.placement[id].inner;
    return quantized(model_.placement.quantizers[quantizer].name, value, *layer.inner, quantizer);
  }

  std::string write_pool(NodeId id) {
    const Node& node = model_.graph[id];
    const std::optional<Grid>& input = model_.nodes[node.input].output;
    const auto [margins, window] =
        lay_out_pool(node, sizes_[node.input], sizes_[id],
                     model_.runs_on_bytes({input, model_.nodes[id].output}));
    std::string value = outputs_[node.input];
    if (!margins.empty()) {
      const std::string name = node.name + ".padded";
      value =
          onnx_.node("Pad", name + ".real",
                     {value, onnx_.constant(name + ".margins", at::tensor(margins, at::kLong))});
      value = requantized(name, value, input);
    }
    value = onnx_.node(node.op == Op::kMaxPool ? "MaxPool" : "AveragePool", node.name, {value});
    onnx_.set_window(window);
    return value;
  }

  // For float logits. Steps are whole numbers, so their sum is the same in any order.
  std::string write_mean_of_steps(NodeId id, const Grid& input) {
    const Node& node = model_.graph[id];
    const Codes& codes = codes_.at(outputs_[node.input]);
    const auto area = static_cast<float>(sizes_[node.input].height * sizes_[node.input].width);
    const std::string steps =
        onnx_.node("DequantizeLinear", node.name + ".steps",
                   {codes.values, onnx_.scalar(node.name + ".step", 1), codes.zero_point});
    const std::string sums =
        onnx_.node("ReduceSum", node.name + ".sums",
                   {steps, onnx_.constant(node.name + ".axes", at::tensor({2, 3}, at::kLong))});
    return onnx_.node("Mul", node.name,
                      {sums, onnx_.scalar(node.name + ".scale", input.scale / area)});
  }

  // Up to what enters the activation.
  std::string write_operator(NodeId id) {
    const Node& node = model_.graph[id];
    std::vector<std::string> inputs;
    for (const NodeId read : node.inputs()) inputs.push_back(outputs_[read]);
    std::string value = kOnnxInput;
    switch (node.op) {
      case Op::kInput:
        break;
      case Op::kGlobalAveragePool:
        if (const auto& input = model_.nodes[node.input].output;
            input && style_ == OnnxStyle::kQdq && id == model_.graph.output() &&
            !model_.nodes[id].output && model_.runs_on_bytes({input})) {
          return write_mean_of_steps(id, *input);
        }
        return onnx_.node("GlobalAveragePool", node.name, inputs);
      case Op::kMultiply:
        return onnx_.node("Mul", node.name, inputs);
      case Op::kMaxPool:
      case Op::kAveragePool:
        return write_pool(id);
      case Op::kChannelSelect:
        inputs.push_back(
            onnx_.constant(node.name + ".channels", at::tensor(node.selection, at::kLong)));
        [[fallthrough]];
      case Op::kConcat:
        value = onnx_.node(node.op == Op::kConcat ? "Concat" : "Gather", node.name, inputs);
        onnx_.set_int("axis", 1);
        break;
      case Op::kPointwise:
      case Op::kConv:
      case Op::kLinear:
        value = node.has_weights() ? write_layer(id) : inputs.front();
        if (node.residual != kNoNode)
          value = onnx_.node("Add", node.name + ".add", {value, inputs.back()});
    }
    return value;
  }

  const IntegerModel& model_;
  OnnxStyle style_;
  OnnxBuilder& onnx_;
  OnnxFile& file_;
  std::vector<MapSize> sizes_;
  std::vector<bool> in_head_;
  std::vector<std::string> outputs_;
  std::map<std::string, Codes> codes_;  // Behind each dequantized activation.
};

}  // namespace

OnnxFile to_onnx(const ModelCard& card, const IntegerModel& model, OnnxStyle style) {
  onnx::Model message;
  message.set_producer_name("qat-train");
  for (const auto& [key, value] : to_metadata(FileKind::kInt8, card)) {
    onnx::Entry& entry = *message.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }

  onnx::Graph& graph = *message.mutable_graph();
  graph.set_name(card.architecture);
  const int64_t size = card.preprocessing.image_size;
  describe_batch(*graph.add_input(), kOnnxInput, {3, size, size});
  describe_batch(*graph.add_output(), kOnnxOutput, {model.graph.classes()});
  OnnxBuilder builder(graph);
  builder.reserve(kOnnxInput);
  builder.reserve(kOnnxOutput);
  OnnxFile file;
  GraphWriter(card, model, style, builder, file).write();

  const Version version = builder.uses_16_bits() ? kWideVersion : kByteVersion;
  message.set_ir_version(version.ir);
  onnx::OperatorSet& opset = *message.add_opset_import();
  opset.set_domain("");
  opset.set_version(version.opset);
  file.bytes = message.SerializeAsString();
  return file;
}

}  // namespace qat
