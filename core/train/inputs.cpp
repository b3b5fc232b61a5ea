#include "core/train/inputs.h"

#include <ATen/ops/tensor.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/error.h"
#include "core/dist/activity.h"
#include "core/formats/safetensors.h"
#include "core/formats/weights_file.h"
#include "core/recipe/blame.h"
#include "core/recipe/recipe_file.h"
#include "core/train/data_set.h"

namespace qat {
namespace {

// Cuts a pretrained head that has a row for each listed class down to the classes that are kept.
void slice_head(NamedTensors& weights, const Graph& graph, const ClassSelection& classes) {
  const std::string head = graph[graph.output()].name + ".";
  for (auto& [name, tensor] : weights) {
    if (name.starts_with(head) && tensor.dim() > 0 && tensor.size(0) == classes.listed) {
      tensor = tensor.index_select(0, at::tensor(classes.kept));
    }
  }
}

}  // namespace

Inputs read_inputs(const Recipe& recipe) {
  report_activity("reading the weights");
  NamedTensors weights =
      blaming(recipe, "model.weights", [&] { return read_weights(recipe.model.weights); });
  auto [train, validation, classes] = read_data_set(recipe);

  const auto describe = [](const ImageFolder& images) {
    return fmt::format("{} files ({})", images.size(), images.digest());
  };
  std::map<std::string, std::string> digests = {
      {"the training file list", describe(train)},
      {"the validation file list", describe(validation)},
      {"the content of model.weights", recipe.model.weights.empty() ? "none" : digest_of(weights)}};
  if (classes.listed > 0) digests["the class list"] = classes.digest;
  ModelCard card = make_card(recipe, train.class_names());
  if (!classes.kept.empty()) slice_head(weights, card.graph, classes);
  return {std::move(train), std::move(validation), std::move(card), std::move(weights),
          std::move(digests)};
}

std::string start_model(const Model& model, const Recipe& recipe, const Inputs& inputs) {
  initialize_weights(model, recipe.seed);
  const std::string source = recipe.model.weights.string();
  if (source.empty()) return "weights: random";
  const Head head = blaming(recipe, "model.weights",
                            [&] { return load_float_weights(model, inputs.weights, source); });
  if (head == Head::kLoaded) return fmt::format("weights: {}", source);
  return fmt::format("weights: {}, with a new head for {} classes", source,
                     model.graph().classes());
}

int64_t images_per_rank(const Recipe& recipe, int ranks) {
  const int64_t passes = recipe.training.accumulation;
  const int64_t global = recipe.data.global_batch_size;
  if (global == 0) return recipe.data.batch_size * passes;
  return blaming(recipe, "data.global_batch_size", [&] {
    if (global % (ranks * passes) != 0) {
      throw InputError(
          "{} does not divide among {} ranks x {} accumulated passes. Use a multiple of {}", global,
          ranks, passes, ranks * passes);
    }
    return global / ranks;
  });
}

int64_t images_per_epoch(const Recipe& recipe, const ImageFolder& train) {
  return std::max<int64_t>(
      std::llround(recipe.data.epoch_fraction * static_cast<double>(train.size())), 1);
}

int64_t steps_per_epoch(const Recipe& recipe, const ImageFolder& train, int ranks) {
  const int64_t images = images_per_rank(recipe, ranks) * ranks;
  const char* key =
      recipe.data.global_batch_size > 0 ? "data.global_batch_size" : "data.batch_size";
  return blaming(recipe, key, [&] {
    const int64_t available = images_per_epoch(recipe, train);
    if (images > available) {
      throw InputError(
          "a step takes {} images, and an epoch of {} has only {}. Use a smaller batch{}", images,
          training_split(recipe.data.root, recipe.data.layout).images.string(), available,
          available < train.size() ? " or a larger data.epoch_fraction" : "");
    }
    return available / images;
  });
}

std::vector<Fact> result_facts(const Recipe& recipe,
                               const std::map<std::string, std::string>& digests) {
  std::vector<Fact> facts;
  for (const RecipeSetting& setting : settings_of(recipe)) {
    if (setting.shapes_result) facts.push_back({setting.key, setting.value});
  }
  for (const auto& [name, digest] : digests) facts.push_back({name, digest});
  return facts;
}

}  // namespace qat
