#pragma once

// What a target's toolchain reads besides int8.onnx.

#include <array>
#include <map>
#include <string>

#include "core/deploy/integer_model.h"
#include "core/io/model_card.h"

namespace qat {

inline constexpr const char* kPlainModelFile = "plain.onnx";
inline constexpr const char* kClipModelFile = "clip.onnx";
inline constexpr const char* kLayerTableFile = "calibration.json";
inline constexpr const char* kRangesFile = "ranges.json";
inline constexpr const char* kEncodingsFile = "encodings.json";
inline constexpr std::array kCompanionFiles = {kPlainModelFile, kClipModelFile, kLayerTableFile,
                                               kRangesFile, kEncodingsFile};

// The bytes of each file, by its name.
std::map<std::string, std::string> companion_files(const ModelCard& card,
                                                   const IntegerModel& model);

}  // namespace qat
