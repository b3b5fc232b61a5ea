#include "core/formats/hub/pretrained.h"

#include <fmt/ranges.h>

#include "core/formats/hub/client.h"
#include "core/formats/hub/model_config.h"
#include "core/recipe/blame.h"

namespace qat {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> weights_files(const hub::Reference& reference) {
  if (!reference.file.empty()) return {reference.file};
  return {"model.safetensors", "pytorch_model.bin"};
}

fs::path fetch_weights(hub::Client& client, const hub::Reference& reference) {
  const std::vector<std::string> files = weights_files(reference);
  if (const std::optional<fs::path> path = client.fetch_first(files)) return *path;
  throw InputError("hf:{} has no {}. Check the name, or give the file as in hf:{}/FILE",
                   reference.repository, fmt::join(files, " or "), reference.repository);
}

// Gives `recipe` the preprocessing of the model's config, where it has none of its own.
void fetch_model(const fs::path& weights, bool needs_config, Recipe& recipe) {
  const std::optional<hub::Reference> reference = hub::parse_reference(weights.string());
  if (!reference) return;
  hub::Client client(hub::settings_from_environment(), *reference);
  fetch_weights(client, *reference);
  // timm caches weights without their config.
  const bool optional = client.offline() && !needs_config;
  const std::vector<std::string> files = {"config.json"};
  if (const auto config = optional ? client.find_first(files) : client.fetch_first(files)) {
    hub::apply_model_config(read_file(*config), config->string(), recipe);
  }
}

void fetch_teacher(const ModelOptions& teacher, const Preprocessing& given) {
  Recipe own;
  own.data.preprocessing = given;
  fetch_model(teacher.weights, false, own);
  const Preprocessing& wanted = own.data.preprocessing;
  if (wanted.mean == given.mean && wanted.stddev == given.stddev) return;
  fmt::print(stderr,
             "warning: {} expects the mean {} and the std {}, but gets the student's images\n",
             teacher.weights.string(), wanted.mean, wanted.stddev);
}

}  // namespace

void fetch_pretrained(Recipe& recipe) {
  blaming(recipe, "model.weights",
          [&] { fetch_model(recipe.model.weights, !hub::sets_all_preprocessing(recipe), recipe); });
  if (const auto& teacher = recipe.distillation.teacher; teacher && recipe.distillation.share > 0) {
    blaming(recipe, "distillation.teacher",
            [&] { fetch_teacher(*teacher, recipe.data.preprocessing); });
  }
}

fs::path local_weights_file(const fs::path& weights) {
  const std::optional<hub::Reference> reference = hub::parse_reference(weights.string());
  if (!reference) return weights;
  hub::Client client(hub::settings_from_environment(), *reference);
  const std::optional<fs::path> cached = client.find_first(weights_files(*reference));
  return cached ? *cached : fetch_weights(client, *reference);
}

}  // namespace qat
