#pragma once

// A recipe's `weights: hf:OWNER/NAME`.

#include <filesystem>
#include <string>
#include <vector>

#include "data/preprocessing.h"

namespace qat {

struct Recipe;

// Brings the model's and the teacher's weights into the cache, unless they are paths, and gives
// `recipe` the model's preprocessing where it has none of its own. It can take minutes, so call it
// before the ranks start to watch each other.
void fetch_pretrained(Recipe& recipe);

struct HubModel {
  Preprocessing preprocessing;
  std::vector<std::string> class_names;  // Empty if its config has none.
};

// What the cached config of `weights` says, laid over `otherwise`. A path has no config.
HubModel describe_hub_model(const std::filesystem::path& weights, const Preprocessing& otherwise);

// `weights` itself if that is a path, and else the file in the cache, which it fetches if need be.
std::filesystem::path local_weights_file(const std::filesystem::path& weights);

}  // namespace qat
