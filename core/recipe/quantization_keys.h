#pragma once

#include "core/recipe/schema.h"

namespace qat::schema {

Keys quantization_keys(QuantizationOptions& quantization);

// Those of the maps within it.
Keys weight_keys(QuantizerOptions& spec);
Keys activation_keys(QuantizerOptions& spec);
Keys rule_keys(Rule& rule, const std::string& prefix);
Keys custom_target_keys(Target& target);

// Throws InputError for keys that contradict each other.
void check_quantization(const Recipe& recipe);

}  // namespace qat::schema
