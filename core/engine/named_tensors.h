#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <string>

namespace qat {

using NamedTensors = std::map<std::string, at::Tensor>;

}  // namespace qat
