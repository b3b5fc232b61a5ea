#pragma once

#include <string>

#include "core/engine/integer_model.h"
#include "core/formats/model_card.h"

namespace qat {

inline constexpr const char* kOnnxInput = "images";
inline constexpr const char* kOnnxOutput = "logits";

// The bytes of an ONNX file in QDQ form: normalized float NCHW images in, float logits out.
std::string to_onnx(const ModelCard& card, const IntegerModel& model);

}  // namespace qat
