#include "core/train/inputs.h"

#include <utility>

#include "core/base/error.h"
#include "core/dist/activity.h"
#include "core/formats/safetensors.h"
#include "core/formats/weights_file.h"
#include "core/recipe/blame.h"
#include "core/recipe/recipe_file.h"

namespace qat {
namespace {

ImageFolder scan_training_images(const std::filesystem::path& folder) {
  ImageFolder images = ImageFolder::scan(folder);
  for (const std::string& name : images.class_names()) {
    if (!is_utf8(name)) {
      throw InputError("{}: model files need class names in UTF-8, and this is not. Rename it",
                       (folder / name).string());
    }
  }
  return images;
}

}  // namespace

Inputs read_inputs(const Recipe& recipe) {
  report_activity("reading the weights");
  NamedTensors weights =
      blaming(recipe, "model.weights", [&] { return read_weights(recipe.model.weights); });
  report_activity("listing the training images");
  ImageFolder train = blaming(recipe, "data.root",
                              [&] { return scan_training_images(recipe.data.root / "train"); });
  report_activity("listing the validation images");
  ImageFolder validation = blaming(recipe, "data.root", [&] {
    return ImageFolder::scan(recipe.data.root / "val", train.class_names());
  });

  const auto describe = [](const ImageFolder& images) {
    return fmt::format("{} files ({})", images.size(), images.digest());
  };
  std::map<std::string, std::string> digests = {
      {"the training file list", describe(train)},
      {"the validation file list", describe(validation)},
      {"the content of model.weights", recipe.model.weights.empty() ? "none" : digest_of(weights)}};
  ModelCard card = make_card(recipe, train.class_names());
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

int64_t steps_per_epoch(const Recipe& recipe, const ImageFolder& train, int ranks) {
  const int64_t images = images_per_rank(recipe, ranks) * ranks;
  const char* key =
      recipe.data.global_batch_size > 0 ? "data.global_batch_size" : "data.batch_size";
  return blaming(recipe, key, [&] {
    if (images > train.size()) {
      throw InputError("a step takes {} images, and {} has only {}. Use a smaller batch", images,
                       (recipe.data.root / "train").string(), train.size());
    }
    return train.size() / images;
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
