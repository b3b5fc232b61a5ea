// The files in which a run hands over a model.
#pragma once

#include <string>
#include <vector>

#include "core/deploy/integer_model.h"
#include "core/io/model_card.h"

namespace qat {

inline constexpr const char* kFloatFile = "float.safetensors";
inline constexpr const char* kInt8File = "int8.safetensors";
inline constexpr const char* kOnnxFile = "int8.onnx";

struct OutputFile {
  std::string name;
  std::string bytes;
};
using OutputFiles = std::vector<OutputFile>;

OutputFiles float_outputs(const ModelCard& card, const Model& model, int64_t steps);
OutputFiles int8_outputs(const ModelCard& card, const IntegerModel& model);

// All that those two can give, for any target.
std::vector<std::string> model_output_names();

}  // namespace qat
