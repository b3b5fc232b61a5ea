#pragma once

// Layers get the names of the PyTorch modules that they came from, as far as the file tells them.

#include <map>
#include <set>
#include <string>

#include "core/io/onnx_import/onnx_file.h"

namespace qat::onnx_import {

// "layer1.0.Add" for the node "/layer1/layer1.0/Add".
std::string name_of_step(const FileNode& node);

// "layer1.0.conv1", from the name of its weights or else from its own.
std::string name_of_module(const FileNode& node);

// "blocks.0.mlp.fc1" for a node that reads "blocks.0.mlp.fc1.bias". Empty if it reads no bias.
std::string module_of_bias(const FileNode& node);

// Files name a layer's tensors "NAME.weight", "NAME.output" and so on. So that these cannot clash,
// no name that this hands out equals another, or starts with another and a dot.
class UniqueNames {
 public:
  std::string claim(std::string name);

 private:
  [[nodiscard]] bool clashes(const std::string& name) const;

  std::set<std::string> taken_ = {"input", "images", "logits"};
  std::map<std::string, int> repeats_;
};

}  // namespace qat::onnx_import
