#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace qat {

// Toolchains' files list tensors in the order of the model.
using OrderedJson = nlohmann::ordered_json;

inline std::string text_of(const OrderedJson& json) { return json.dump(1) + "\n"; }

}  // namespace qat
