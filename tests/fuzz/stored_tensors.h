#pragma once

#include <string>
#include <vector>

#include "core/io/tensor_files/stored_tensor.h"
#include "core/io/tensor_files/weight_names.h"

namespace qat::testing {

// What the program does with them, so that the sanitizers see every element being read.
inline void use_all(const StoredTensors& tensors) {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : tensors) {
    std::vector<char> values(tensor.dense_size());
    tensor.copy_to(values.data());
    names.push_back(name);
  }
  translate_weight_names(names, "", "file");
}

}  // namespace qat::testing
