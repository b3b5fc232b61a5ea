#include "core/formats/onnx_export.h"

#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/zeros_like.h>

#include <vector>

#include "onnx.pb.h"

namespace qat {
namespace {

// The first to have per-channel scales, and so the most widely read.
constexpr int64_t kOpset = 13;
constexpr int64_t kIrVersion = 7;

onnx::DataType data_type_of(const at::Tensor& tensor) {
  switch (tensor.scalar_type()) {
    case at::kByte:
      return onnx::UINT8;
    case at::kChar:
      return onnx::INT8;
    case at::kInt:
      return onnx::INT32;
    default:
      TORCH_CHECK(tensor.scalar_type() == at::kFloat);
      return onnx::FLOAT;
  }
}

void set_int(onnx::Node& node, const char* name, int64_t value) {
  onnx::Attribute& attribute = *node.add_attribute();
  attribute.set_name(name);
  attribute.set_type(onnx::Attribute::INT);
  attribute.set_i(value);
}

void set_window(onnx::Node& node, const Window& window) {
  const auto set_repeated = [&](const char* name, int count, int64_t value) {
    onnx::Attribute& attribute = *node.add_attribute();
    attribute.set_name(name);
    attribute.set_type(onnx::Attribute::INTS);
    for (int i = 0; i < count; ++i) attribute.add_ints(value);
  };
  set_repeated("kernel_shape", 2, window.size);
  set_repeated("strides", 2, window.stride);
  set_repeated("pads", 4, window.padding);
}

void describe_batch(onnx::Value& value, const char* name, const std::vector<int64_t>& shape) {
  value.set_name(name);
  onnx::Value::TensorType& type = *value.mutable_type()->mutable_tensor_type();
  type.set_elem_type(onnx::FLOAT);
  type.mutable_shape()->add_dim()->set_dim_param("batch");
  for (const int64_t extent : shape) type.mutable_shape()->add_dim()->set_dim_value(extent);
}

// Writes no Relu or Clip: a grid that was fitted to an activation's output clips where it does.
class GraphWriter {
 public:
  GraphWriter(const IntegerModel& model, onnx::Graph& graph) : model_(model), graph_(graph) {}

  void write() {
    for (NodeId id = 0; id < model_.graph.size(); ++id) {
      const std::string value = write_operator(id);
      const std::optional<Grid>& grid = model_.nodes[id].output;
      outputs_.push_back(grid ? quantized(model_.graph[id].name + ".output", value, *grid) : value);
    }
    graph_.mutable_node()->rbegin()->set_output(0, kOnnxOutput);
  }

 private:
  std::string constant(const std::string& name, const at::Tensor& values) {
    onnx::Tensor& tensor = *graph_.add_initializer();
    tensor.set_name(name);
    tensor.set_data_type(data_type_of(values));
    for (const int64_t extent : values.sizes()) tensor.add_dims(extent);
    const at::Tensor dense = values.contiguous();
    tensor.set_raw_data(static_cast<const char*>(dense.const_data_ptr()), dense.nbytes());
    return name;
  }

  // Its output has its name.
  onnx::Node& add(const char* op, const std::string& name, const std::vector<std::string>& inputs) {
    onnx::Node& node = *graph_.add_node();
    node.set_op_type(op);
    node.set_name(name);
    node.add_output(name);
    for (const std::string& input : inputs) node.add_input(input);
    return node;
  }

  std::string quantized(const std::string& name, const std::string& value, const Grid& grid) {
    const std::string scale = constant(name + ".scale", at::scalar_tensor(grid.scale, at::kFloat));
    const std::string zero_point =
        constant(name + ".zero_point", at::scalar_tensor(grid.zero_point, at::kByte));
    const std::string codes =
        add("QuantizeLinear", name + ".codes", {value, scale, zero_point}).name();
    return add("DequantizeLinear", name, {codes, scale, zero_point}).name();
  }

  std::string per_channel(const std::string& name, const at::Tensor& codes,
                          const at::Tensor& scales) {
    onnx::Node& node =
        add("DequantizeLinear", name,
            {constant(name + ".codes", codes), constant(name + ".scale", scales),
             constant(name + ".zero_point", at::zeros_like(scales, codes.scalar_type()))});
    set_int(node, "axis", 0);
    return name;
  }

  std::string write_operator(NodeId id) {
    const Node& node = model_.graph[id];
    if (node.op == Op::kInput) return kOnnxInput;
    std::string input = outputs_[node.input];
    if (node.op == Op::kGlobalAveragePool)
      return add("GlobalAveragePool", node.name, {input}).name();
    if (node.op == Op::kMaxPool) {
      set_window(add("MaxPool", node.name, {input}), node.window);
      return node.name;
    }

    const IntegerNode& integers = model_.nodes[id];
    const Grid input_grid = model_.output_grid(node.input);
    if (node.op == Op::kLinear) {
      const std::string flat = add("Flatten", node.name + ".flatten", {input}).name();
      input = quantized(node.name + ".input", flat, input_grid);
    }
    const std::vector<std::string> inputs = {
        input, per_channel(node.name + ".weight", integers.weights, integers.weight_scales),
        per_channel(node.name + ".bias", integers.biases,
                    integers.weight_scales.mul(input_grid.scale))};
    if (node.op == Op::kLinear) {
      set_int(add("Gemm", node.name, inputs), "transB", 1);
    } else {
      onnx::Node& convolution = add("Conv", node.name, inputs);
      set_window(convolution, node.window);
      set_int(convolution, "group", node.groups);
    }
    if (node.residual == kNoNode) return node.name;
    const std::string branch =
        integers.before_add ? quantized(node.name + ".before_add", node.name, *integers.before_add)
                            : node.name;
    return add("Add", node.name + ".add", {branch, outputs_[node.residual]}).name();
  }

  const IntegerModel& model_;
  onnx::Graph& graph_;
  std::vector<std::string> outputs_;
};

}  // namespace

std::string to_onnx(const ModelCard& card, const IntegerModel& model) {
  onnx::Model file;
  file.set_ir_version(kIrVersion);
  file.set_producer_name("qat-train");
  onnx::OperatorSet& opset = *file.add_opset_import();
  opset.set_domain("");
  opset.set_version(kOpset);
  for (const auto& [key, value] : to_metadata(FileKind::kInt8, card)) {
    onnx::Entry& entry = *file.add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }

  onnx::Graph& graph = *file.mutable_graph();
  graph.set_name(card.architecture);
  const int64_t size = card.preprocessing.image_size;
  describe_batch(*graph.add_input(), kOnnxInput, {3, size, size});
  describe_batch(*graph.add_output(), kOnnxOutput, {model.graph.classes()});
  GraphWriter(model, graph).write();
  return file.SerializeAsString();
}

}  // namespace qat
