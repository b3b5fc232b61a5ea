// The table of what each operator is in ONNX.

#include <ATen/ops/tensor.h>

#include <utility>

#include "core/backends/onnx/layout.h"
#include "core/backends/onnx/writer.h"
#include "core/deploy/arithmetic.h"

namespace qat {
namespace {

// Each call writes an operator, up to what enters its activation or its quantizer.
class OperatorTable {
 public:
  OperatorTable(OnnxWriter& writer, const LoweredOp& op, std::vector<std::string> inputs)
      : writer_(writer),
        onnx_(writer.onnx()),
        op_(op),
        name_(op.node.name),
        inputs_(std::move(inputs)) {}

  std::string operator()(const op::Input& input) {
    if (!input.normalizes()) return writer_.images();
    const auto by_channel = [&](const char* suffix, const std::vector<float>& values) {
      return onnx_.constant(name_ + suffix, at::tensor(values).view({-1, 1, 1}));
    };
    const std::string scaled = onnx_.node("Mul", name_ + ".scaled",
                                          {writer_.images(), by_channel(".scales", input.scales)});
    return onnx_.node("Add", name_ + ".shifted", {scaled, by_channel(".shifts", input.shifts)});
  }

  std::string operator()(const op::Conv& conv) {
    return write_product(writer_, op_, inputs_[0], conv.window, conv.groups);
  }

  std::string operator()(const op::Linear& /*kind*/) {
    return write_product(writer_, op_, inputs_[0], Window(), 1);
  }

  std::string operator()(const op::MaxPool& pool) { return write_pool("MaxPool", pool.window); }

  std::string operator()(const op::AveragePool& pool) {
    return with_gain(write_pool("AveragePool", pool.window));
  }

  std::string operator()(const op::GlobalAveragePool& /*kind*/) {
    const LoweredModel& model = writer_.model();
    const std::optional<Grid>& input = model.input_grid(op_);
    if (!model.is_last(op_) || op_.grid || !writer_.fuses({input})) {
      return with_gain(onnx_.node("GlobalAveragePool", name_, inputs_));
    }
    // These are float logits. Steps are whole numbers, so their sum is the same in any order.
    const std::string steps = writer_.steps_of(name_, inputs_[0]);
    const std::string sums =
        onnx_.node("ReduceSum", name_ + ".sums", {steps, integers("axes", {2, 3})});
    const auto area = static_cast<float>(model.input_shape(op_).pixels());
    return onnx_.node("Mul", name_, {sums, onnx_.scalar(name_ + ".scale", unit_of(input) / area)});
  }

  std::string operator()(const op::Pointwise& /*kind*/) {
    return inputs_.size() > 1 ? onnx_.node("Add", name_, inputs_) : inputs_[0];
  }

  std::string operator()(const op::Multiply& /*kind*/) { return onnx_.node("Mul", name_, inputs_); }

  std::string operator()(const op::Concat& /*kind*/) { return along_channels("Concat", inputs_); }

  std::string operator()(const op::ChannelSelect& select) {
    return along_channels("Gather", {inputs_[0], integers("channels", select.selection)});
  }

  std::string operator()(const op::PRelu& /*kind*/) {
    return onnx_.node("PRelu", name_, {inputs_[0], parameter(0)});
  }

  std::string operator()(const op::LayerNorm& norm) {
    std::string value =
        onnx_.node("LayerNormalization", name_, {inputs_[0], parameter(0), parameter(1)});
    onnx_.set_int("axis", -1);
    onnx_.set_float("epsilon", norm.eps);
    return value;
  }

  std::string operator()(const op::ResponseNorm& norm) {
    std::string value = onnx_.node("LRN", name_, inputs_);
    onnx_.set_int("size", norm.size);
    onnx_.set_float("alpha", norm.alpha);
    onnx_.set_float("beta", norm.beta);
    onnx_.set_float("bias", norm.bias);
    return value;
  }

  std::string operator()(const op::TokenLinear& /*kind*/) {
    return write_product(writer_, op_, inputs_[0], Window(), 1);
  }

  std::string operator()(const op::Attention& attention) {
    return write_attention(writer_, op_, attention, inputs_);
  }

  std::string operator()(const op::ClassTokens& /*kind*/) {
    const std::string extents = onnx_.node("Shape", name_ + ".extents", inputs_);
    const std::string repeats =
        onnx_.node("Concat", name_ + ".repeats",
                   {onnx_.slice(name_ + ".images", extents, 0, 0, 1), integers("ones", {1, 1})});
    onnx_.set_int("axis", 0);
    const std::string own = onnx_.node("Expand", name_ + ".repeated", {parameter(0), repeats});
    std::string value = onnx_.node("Concat", name_ + ".joined", {own, inputs_[0]});
    onnx_.set_int("axis", 1);
    return value;
  }

  std::string operator()(const op::Positions& /*kind*/) {
    return onnx_.node("Add", name_ + ".added", {inputs_[0], parameter(0)});
  }

  std::string operator()(const op::TokenSelect& select) {
    const int64_t tokens = writer_.model().input_shape(op_).pixels();
    return onnx_.slice(name_, inputs_[0], 1, select.first, select.count_among(tokens));
  }

  std::string operator()(const op::LayerScale& /*kind*/) {
    return onnx_.node("Mul", name_, {inputs_[0], parameter(0)});
  }

  std::string operator()(const op::DropPath& /*kind*/) { return inputs_[0]; }

 private:
  // One of the operator's plain parameters, shaped to broadcast over what it works on.
  std::string parameter(size_t index) {
    const IntegerModel& model = writer_.model().integers;
    const at::Tensor& values = model.nodes[op_.source].plain_parameters.at(index);
    return onnx_.constant(model.graph.parameters(op_.source).at(index).name,
                          writer_.is_on_tokens(op_) ? values : values.view({-1, 1, 1}));
  }

  std::string with_gain(const std::string& mean) {
    if (op_.gain == 1) return mean;
    return onnx_.node("Mul", name_ + ".gained", {mean, onnx_.scalar(name_ + ".gain", op_.gain)});
  }

  std::string integers(const char* suffix, const std::vector<int64_t>& values) {
    return onnx_.integers(name_ + "." + suffix, values);
  }

  std::string along_channels(const char* type, const std::vector<std::string>& inputs) {
    std::string value = onnx_.node(type, name_, inputs);
    onnx_.set_int("axis", 1);
    return value;
  }

  std::string write_pool(const char* type, const Window& given) {
    const LoweredModel& model = writer_.model();
    const std::optional<Grid>& input = model.input_grid(op_);
    const auto [margins, window] =
        lay_out_pool(given, model.input_shape(op_), writer_.fuses({input, op_.grid}));
    std::string value = inputs_[0];
    if (!margins.empty()) {
      value =
          onnx_.node("Pad", name_ + ".padded.real", {value, integers("padded.margins", margins)});
      value = writer_.requantized(name_ + ".padded", value, input);
    }
    value = onnx_.node(type, name_, {value});
    onnx_.set_window(window);
    return value;
  }

  OnnxWriter& writer_;
  OnnxBuilder& onnx_;
  const LoweredOp& op_;
  const std::string& name_;
  std::vector<std::string> inputs_;
};

}  // namespace

std::string write_op(OnnxWriter& writer, const LoweredOp& op, std::vector<std::string> inputs) {
  return write_output(writer, op,
                      std::visit(OperatorTable(writer, op, std::move(inputs)), op.node.op));
}

}  // namespace qat
