#pragma once

#include <map>
#include <string>
#include <string_view>

#include "core/io/tensor_files/pickle.h"

namespace qat {

// The tensors of the model that is somewhere in `root`, as a state dict or as a module. Throws
// InputError with a cause if there is none, or no telling which of several is meant.
std::map<std::string, const PickleValue*> find_state_dict(const PickleValue& root);

// The name of the PyTorch function that would make `value`, such as "_rebuild_tensor_v2". Empty if
// it is no tensor.
std::string_view tensor_builder(const PickleValue& value);

}  // namespace qat
