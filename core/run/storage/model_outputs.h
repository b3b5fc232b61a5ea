// The files in which a run hands over a model.
#pragma once

#include <string>
#include <vector>

#include "core/deploy/integer_model.h"
#include "core/io/model_card.h"
#include "core/io/output_file.h"
#include "core/step/phase_rules.h"

namespace qat {

inline constexpr const char* kFloatFile = "float.safetensors";
inline constexpr const char* kInt8File = "int8.safetensors";
// The float weights that the int8 model was rounded from.
inline constexpr const char* kTrainedFile = "trained.safetensors";

OutputFiles float_outputs(const ModelCard& card, const Model& model, int64_t steps);
// int8.safetensors, the files of the target's backend, and kTrainedFile.
OutputFiles int8_outputs(const ModelCard& card, const Model& trained, Pins pins,
                         const IntegerModel& model, int64_t steps);

// All that those two can give, for any target.
std::vector<std::string> model_output_names();

}  // namespace qat
