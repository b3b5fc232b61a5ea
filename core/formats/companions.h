#pragma once

// What a target's toolchain reads besides int8.onnx.

#include <map>
#include <string>

#include "core/engine/integer_model.h"
#include "core/formats/model_card.h"

namespace qat {

// The bytes of each file, by its name.
std::map<std::string, std::string> companion_files(const ModelCard& card,
                                                   const IntegerModel& model);

}  // namespace qat
