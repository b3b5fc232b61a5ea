#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <string>

namespace qat {

using NamedTensors = std::map<std::string, at::Tensor>;

inline NamedTensors with_prefix(const std::string& prefix, const NamedTensors& tensors) {
  NamedTensors renamed;
  for (const auto& [name, tensor] : tensors) renamed[prefix + name] = tensor;
  return renamed;
}

}  // namespace qat
