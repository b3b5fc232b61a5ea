#include "core/backends/onnx_builder.h"

#include <ATen/ops/scalar_tensor.h>

namespace qat {
namespace {

onnx::DataType data_type_of(const at::Tensor& tensor) {
  switch (tensor.scalar_type()) {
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
      TORCH_CHECK(tensor.scalar_type() == at::kFloat);
      return onnx::FLOAT;
  }
}

}  // namespace

std::string OnnxBuilder::unique(std::string name) {
  while (!names_.insert(name).second) name += '_';
  return name;
}

std::string OnnxBuilder::constant(const std::string& name, const at::Tensor& values) {
  onnx::Tensor& tensor = *graph_.add_initializer();
  tensor.set_name(unique(name));
  tensor.set_data_type(data_type_of(values));
  for (const int64_t extent : values.sizes()) tensor.add_dims(extent);
  const at::Tensor dense = values.contiguous();
  tensor.set_raw_data(static_cast<const char*>(dense.const_data_ptr()), dense.nbytes());
  uses_16_bits_ = uses_16_bits_ || values.element_size() == 2;
  return tensor.name();
}

std::string OnnxBuilder::scalar(const std::string& name, double value, at::ScalarType type) {
  return constant(name, at::scalar_tensor(value, at::kDouble).to(type));
}

std::string OnnxBuilder::node(const char* op, const std::string& name,
                              const std::vector<std::string>& inputs) {
  onnx::Node& node = *graph_.add_node();
  node.set_op_type(op);
  node.set_name(unique(name));
  node.add_output(node.name());
  for (const std::string& input : inputs) node.add_input(input);
  return node.name();
}

onnx::Attribute& OnnxBuilder::attribute(const char* name, onnx::Attribute::Kind kind) {
  onnx::Attribute& attribute = *graph_.mutable_node()->rbegin()->add_attribute();
  attribute.set_name(name);
  attribute.set_type(kind);
  return attribute;
}

void OnnxBuilder::set_int(const char* name, int64_t value) {
  attribute(name, onnx::Attribute::INT).set_i(value);
}

void OnnxBuilder::set_float(const char* name, double value) {
  attribute(name, onnx::Attribute::FLOAT).set_f(static_cast<float>(value));
}

void OnnxBuilder::set_window(const Window& window) {
  const auto set_ints = [&](const char* name, const std::vector<int64_t>& values) {
    attribute(name, onnx::Attribute::INTS).mutable_ints()->Add(values.begin(), values.end());
  };
  const auto& [height, width, ceil_mode, counts_padding] = window;
  set_ints("kernel_shape", {height.size, width.size});
  set_ints("strides", {height.stride, width.stride});
  set_ints("pads", {height.padding_before, width.padding_before, height.padding_after,
                    width.padding_after});
  if (height.dilation * width.dilation > 1) {
    set_ints("dilations", {height.dilation, width.dilation});
  }
  if (ceil_mode) set_int("ceil_mode", 1);
  if (counts_padding) set_int("count_include_pad", 1);
}

void OnnxBuilder::rename_output(const std::string& name) {
  graph_.mutable_node()->rbegin()->set_output(0, name);
}

}  // namespace qat
