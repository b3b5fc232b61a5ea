#pragma once

// A recipe's `weights: hf:OWNER/NAME`.

#include <filesystem>
#include <string>
#include <vector>

#include "core/recipe/recipe.h"

namespace qat {

// Brings the model's and the teacher's weights into the cache, unless they are paths, and gives
// `recipe` the model's architecture and preprocessing where it has none of its own. It can take
// minutes, so call it before the ranks start to watch each other.
void fetch_pretrained(Recipe& recipe);

struct ModelDescription {
  ModelOptions options;
  Preprocessing preprocessing;
  std::vector<std::string> class_names;  // Empty if its config has none.
  bool says_channels = false;
};

// What the cached config of the weights says, where `options` leave it open, and laid over
// `otherwise`. A path has one only if it lies as on the hub.
ModelDescription describe_hub_model(const ModelOptions& options, const Preprocessing& otherwise);

// The file at the path `weights` or in that folder, or else the one in the cache, which it fetches
// if need be.
std::filesystem::path local_weights_file(const std::filesystem::path& weights);

}  // namespace qat
