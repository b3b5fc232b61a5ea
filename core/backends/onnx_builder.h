#pragma once

#include <ATen/core/Tensor.h>

#include <set>
#include <string>
#include <vector>

#include "core/graph/graph.h"
#include "onnx.pb.h"

namespace qat {

// Adds constants and nodes to an ONNX graph. Each call returns the name of the new tensor, which is
// the one asked for unless that is taken.
class OnnxBuilder {
 public:
  explicit OnnxBuilder(onnx::Graph& graph) : graph_(graph) {}

  void reserve(const std::string& name) { names_.insert(name); }

  std::string constant(const std::string& name, const at::Tensor& values);
  std::string scalar(const std::string& name, double value, at::ScalarType type = at::kFloat);
  std::string node(const char* op, const std::string& name, const std::vector<std::string>& inputs);

  // These apply to the last node.
  void set_int(const char* name, int64_t value);
  void set_float(const char* name, double value);
  void set_window(const Window& window);
  void rename_output(const std::string& name);

  [[nodiscard]] bool uses_16_bits() const { return uses_16_bits_; }

 private:
  std::string unique(std::string name);
  onnx::Attribute& attribute(const char* name, onnx::Attribute::Kind kind);

  onnx::Graph& graph_;
  std::set<std::string> names_;
  bool uses_16_bits_ = false;
};

}  // namespace qat
