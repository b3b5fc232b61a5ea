#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/quant/placement.h"
#include "core/state/normalization.h"
#include "data/preprocessing.h"

namespace qat {

inline constexpr int kFormatVersion = 1;
// The entry of a file's metadata that holds its card, as JSON.
inline constexpr const char* kModelKey = "qat_train.model";

enum class FileKind : uint8_t { kFloat, kInt8, kCheckpoint };

// What every model file says about its model, so that it can be used without the recipe.
struct ModelCard {
  std::string architecture;
  Graph graph = Graph();
  std::vector<std::string> class_names;
  Preprocessing preprocessing;
  std::string target;
  bool full_range_weights = false;
  Placement placement;
  // With `data.head: subset`, the list that class_names was taken from. Otherwise empty.
  std::vector<std::string> class_list;
  InputType input = InputType::kFloat;
  bool packs_weights = false;  // In the deployed file, those of up to kPackedBits.
};

inline TensorShape input_shape(const Preprocessing& steps) {
  return {count_of(steps.channels), steps.image_size.height, steps.image_size.width};
}

inline Normalization normalization_of(const Preprocessing& steps) {
  return {steps.mean, steps.stddev, steps.channels};
}

struct FileHeader {
  FileKind kind = FileKind::kFloat;
  ModelCard card;
};

// As the string pairs that safetensors and ONNX both store.
std::map<std::string, std::string> to_metadata(FileKind kind, const ModelCard& card);

// For a deployed file, whose bytes then go through sealed().
std::map<std::string, std::string> to_deployed_metadata(const ModelCard& card);

bool is_own_file(const std::map<std::string, std::string>& metadata);

// Throws InputError, which names `source`, if we did not write the file or a later version did.
FileHeader parse_metadata(const std::map<std::string, std::string>& metadata,
                          const std::string& source);

}  // namespace qat
