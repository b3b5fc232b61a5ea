#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/window.h"

namespace qat {

namespace onnx {
class Model;
}  // namespace onnx

using OnnxMetadata = std::map<std::string, std::string>;

// Nothing if `bytes` are no ONNX model.
std::optional<OnnxMetadata> read_onnx_metadata(std::string_view bytes);

// Builds an ONNX model. Each call that makes a tensor returns its name, which is the one asked for
// unless that is taken.
class OnnxBuilder {
 public:
  // Some toolchains list names in lines of words.
  explicit OnnxBuilder(bool avoids_spaces);
  OnnxBuilder(const OnnxBuilder&) = delete;
  OnnxBuilder& operator=(const OnnxBuilder&) = delete;
  ~OnnxBuilder();

  // `shape` is that of one image of a batch. The output is float.
  void declare_input(const char* name, const std::vector<int64_t>& shape, at::ScalarType type);
  void declare_output(const char* name, const std::vector<int64_t>& shape);

  std::string constant(const std::string& name, const at::Tensor& values);
  // A constant of 4-bit integers, from int8 or uint8 ones that fit.
  std::string packed(const std::string& name, const at::Tensor& codes);
  std::string scalar(const std::string& name, double value, at::ScalarType type = at::kFloat);
  std::string node(const char* op, const std::string& name, const std::vector<std::string>& inputs);
  std::string integers(const std::string& name, const std::vector<int64_t>& values);
  std::string reshape(const std::string& name, const std::string& value,
                      const std::vector<int64_t>& shape);
  std::string transpose(const std::string& name, const std::string& value,
                        const std::vector<int64_t>& order);
  std::string slice(const std::string& name, const std::string& value, int64_t axis, int64_t first,
                    int64_t count);

  // These apply to the last node.
  void set_int(const char* name, int64_t value);
  void set_ints(const char* name, const std::vector<int64_t>& values);
  void set_type(const char* name, at::ScalarType type);
  void set_float(const char* name, double value);
  void set_window(const Window& window);
  void rename_output(const std::string& name);

  // In the oldest opset that has the types and the operators in use.
  std::string serialize(const std::string& graph_name, const OnnxMetadata& metadata);

 private:
  std::string unique(std::string name);

  std::unique_ptr<onnx::Model> model_;
  bool avoids_spaces_;
  std::set<std::string> names_;
  bool uses_new_widths_ = false;
  bool uses_layer_norm_ = false;
};

}  // namespace qat
