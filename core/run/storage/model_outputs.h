// The files in which a run hands over a model.
#pragma once

#include <string>
#include <vector>

#include "core/deploy/integer_model.h"
#include "core/io/model_card.h"
#include "core/io/output_file.h"

namespace qat {

inline constexpr const char* kFloatFile = "float.safetensors";
inline constexpr const char* kInt8File = "int8.safetensors";

OutputFiles float_outputs(const ModelCard& card, const Model& model, int64_t steps);
// int8.safetensors, and the files of the target's backend.
OutputFiles int8_outputs(const ModelCard& card, const IntegerModel& model);

// All that those two can give, for any target.
std::vector<std::string> model_output_names();

}  // namespace qat
