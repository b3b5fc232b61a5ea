#include "core/backends/onnx/builder.h"

#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/tensor.h>

#include <algorithm>

#include "core/backends/packing.h"
#include "onnx.pb.h"

namespace qat {
namespace {

struct Version {
  int64_t opset;
  int64_t ir;
};

// The first to have per-channel scales, and so the most widely read; the first with
// LayerNormalization; and the first with 4 and 16 bits.
constexpr Version kByteVersion = {13, 7};
constexpr Version kLayerNormVersion = {17, 8};
constexpr Version kWideVersion = {21, 10};

void describe_batch(onnx::Value& value, const char* name, const std::vector<int64_t>& shape,
                    onnx::DataType elements) {
  value.set_name(name);
  onnx::Value::TensorType& type = *value.mutable_type()->mutable_tensor_type();
  type.set_elem_type(elements);
  type.mutable_shape()->add_dim()->set_dim_param("batch");
  for (const int64_t extent : shape) type.mutable_shape()->add_dim()->set_dim_value(extent);
}

onnx::Node& last_node(onnx::Model& model) {
  return *model.mutable_graph()->mutable_node()->rbegin();
}

onnx::Attribute& new_attribute(onnx::Model& model, const char* name, onnx::Attribute::Kind kind) {
  onnx::Attribute& attribute = *last_node(model).add_attribute();
  attribute.set_name(name);
  attribute.set_type(kind);
  return attribute;
}

onnx::DataType data_type_of(at::ScalarType type) {
  switch (type) {
    case at::kByte:
      return onnx::UINT8;
    case at::kChar:
      return onnx::INT8;
    case at::kUInt16:
      return onnx::UINT16;
    case at::kShort:
      return onnx::INT16;
    case at::kInt:
      return onnx::INT32;
    case at::kLong:
      return onnx::INT64;
    default:
      TORCH_CHECK(type == at::kFloat);
      return onnx::FLOAT;
  }
}

}  // namespace

std::optional<OnnxMetadata> read_onnx_metadata(std::string_view bytes) {
  onnx::Model model;
  if (bytes.size() > INT32_MAX ||
      !model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())) || !model.has_graph()) {
    return std::nullopt;
  }
  OnnxMetadata metadata;
  for (const onnx::Entry& entry : model.metadata_props()) metadata[entry.key()] = entry.value();
  return metadata;
}

OnnxBuilder::OnnxBuilder(bool avoids_spaces)
    : model_(std::make_unique<onnx::Model>()), avoids_spaces_(avoids_spaces) {}
OnnxBuilder::~OnnxBuilder() = default;

void OnnxBuilder::declare_input(const char* name, const std::vector<int64_t>& shape,
                                at::ScalarType type) {
  names_.insert(name);
  describe_batch(*model_->mutable_graph()->add_input(), name, shape, data_type_of(type));
}

void OnnxBuilder::declare_output(const char* name, const std::vector<int64_t>& shape) {
  names_.insert(name);
  describe_batch(*model_->mutable_graph()->add_output(), name, shape, onnx::FLOAT);
}

std::string OnnxBuilder::unique(std::string name) {
  if (avoids_spaces_) std::ranges::replace_if(name, [](unsigned char c) { return c <= ' '; }, '_');
  while (!names_.insert(name).second) name += '_';
  return name;
}

std::string OnnxBuilder::constant(const std::string& name, const at::Tensor& values) {
  onnx::Tensor& tensor = *model_->mutable_graph()->add_initializer();
  tensor.set_name(unique(name));
  tensor.set_data_type(data_type_of(values.scalar_type()));
  for (const int64_t extent : values.sizes()) tensor.add_dims(extent);
  const at::Tensor dense = values.contiguous();
  tensor.set_raw_data(static_cast<const char*>(dense.const_data_ptr()), dense.nbytes());
  uses_new_widths_ = uses_new_widths_ || values.element_size() == 2;
  return tensor.name();
}

std::string OnnxBuilder::packed(const std::string& name, const at::Tensor& codes) {
  std::string result = constant(name, packed_in_pairs(codes));
  onnx::Tensor& tensor = *model_->mutable_graph()->mutable_initializer()->rbegin();
  tensor.set_data_type(codes.scalar_type() == at::kChar ? onnx::INT4 : onnx::UINT4);
  tensor.mutable_dims()->Assign(codes.sizes().begin(), codes.sizes().end());
  uses_new_widths_ = true;
  return result;
}

std::string OnnxBuilder::scalar(const std::string& name, double value, at::ScalarType type) {
  return constant(name, at::scalar_tensor(value, at::kDouble).to(type));
}

std::string OnnxBuilder::node(const char* op, const std::string& name,
                              const std::vector<std::string>& inputs) {
  onnx::Node& node = *model_->mutable_graph()->add_node();
  node.set_op_type(op);
  node.set_name(unique(name));
  node.add_output(node.name());
  for (const std::string& input : inputs) node.add_input(input);
  uses_layer_norm_ = uses_layer_norm_ || node.op_type() == "LayerNormalization";
  return node.name();
}

std::string OnnxBuilder::integers(const std::string& name, const std::vector<int64_t>& values) {
  return constant(name, at::tensor(values, at::kLong));
}

std::string OnnxBuilder::reshape(const std::string& name, const std::string& value,
                                 const std::vector<int64_t>& shape) {
  return node("Reshape", name, {value, integers(name + ".shape", shape)});
}

std::string OnnxBuilder::transpose(const std::string& name, const std::string& value,
                                   const std::vector<int64_t>& order) {
  std::string result = node("Transpose", name, {value});
  set_ints("perm", order);
  return result;
}

std::string OnnxBuilder::slice(const std::string& name, const std::string& value, int64_t axis,
                               int64_t first, int64_t count) {
  return node("Slice", name,
              {value, integers(name + ".start", {first}), integers(name + ".end", {first + count}),
               integers(name + ".axis", {axis})});
}

void OnnxBuilder::set_int(const char* name, int64_t value) {
  new_attribute(*model_, name, onnx::Attribute::INT).set_i(value);
}

void OnnxBuilder::set_float(const char* name, double value) {
  new_attribute(*model_, name, onnx::Attribute::FLOAT).set_f(static_cast<float>(value));
}

void OnnxBuilder::set_ints(const char* name, const std::vector<int64_t>& values) {
  new_attribute(*model_, name, onnx::Attribute::INTS)
      .mutable_ints()
      ->Add(values.begin(), values.end());
}

void OnnxBuilder::set_type(const char* name, at::ScalarType type) {
  set_int(name, data_type_of(type));
}

void OnnxBuilder::set_window(const Window& window) {
  const auto& [height, width, ceil_mode, counts_padding] = window;
  set_ints("kernel_shape", {height.size, width.size});
  set_ints("strides", {height.stride, width.stride});
  set_ints("pads", {height.padding_before, width.padding_before, height.padding_after,
                    width.padding_after});
  if (window.is_dilated()) {
    set_ints("dilations", {height.dilation, width.dilation});
  }
  if (ceil_mode) set_int("ceil_mode", 1);
  if (counts_padding) set_int("count_include_pad", 1);
}

void OnnxBuilder::rename_output(const std::string& name) { last_node(*model_).set_output(0, name); }

std::string OnnxBuilder::serialize(const std::string& graph_name, const OnnxMetadata& metadata) {
  model_->set_producer_name("qat-train");
  model_->mutable_graph()->set_name(graph_name);
  for (const auto& [key, value] : metadata) {
    onnx::Entry& entry = *model_->add_metadata_props();
    entry.set_key(key);
    entry.set_value(value);
  }
  const Version narrow = uses_layer_norm_ ? kLayerNormVersion : kByteVersion;
  const Version version = uses_new_widths_ ? kWideVersion : narrow;
  model_->set_ir_version(version.ir);
  onnx::OperatorSet& opset = *model_->add_opset_import();
  opset.set_domain("");
  opset.set_version(version.opset);
  return model_->SerializeAsString();
}

}  // namespace qat
