#include "core/hub/pretrained.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/hub/client.h"
#include "core/hub/model_config.h"
#include "core/models/registry.h"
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

// For weights that lie as save_pretrained() leaves them. A CNN that the recipe names does without.
std::optional<hub::FindFile> files_beside(const ModelOptions& model) {
  const fs::path file = local_weights_file(model.weights);
  const bool may_ask = model.onnx.empty() && (model.name.empty() || has_layer_norms(model.name));
  if (!may_ask || std::ranges::count(weights_files({}), file.filename().string()) == 0)
    return std::nullopt;
  return [folder = file.parent_path()](const std::string& name) {
    return fs::exists(folder / name) ? std::optional(folder / name) : std::nullopt;
  };
}

// Gives `recipe` the preprocessing of the model's config, where it has none of its own.
void fetch_model(const fs::path& weights, bool needs_config, Recipe& recipe) {
  const std::optional<hub::Reference> reference = hub::parse_reference(weights.string());
  if (!reference) {
    if (const auto find = files_beside(recipe.model)) hub::apply_model_config(*find, recipe);
    return;
  }
  hub::Client client(hub::settings_from_environment(), *reference);
  fetch_weights(client, *reference);
  // timm caches weights without their config.
  const bool optional = client.offline() && !needs_config;
  hub::apply_model_config(
      [&](const std::string& name) {
        const std::vector files = {name};
        std::optional<fs::path> path =
            optional ? client.find_first(files) : client.fetch_first(files);
        if (path || !needs_config || client.is_surely_absent(name)) return path;
        throw InputError(
            "hf:{}/{}: the server does not have it, though the repository may, so the model's "
            "preprocessing is not known. Run again, check HF_ENDPOINT, or give the path of the "
            "weights and set data.mean and data.std",
            reference->repository, name);
      },
      recipe);
}

Recipe recipe_of(const ModelOptions& model) {
  Recipe recipe = {.model = model};
  if (model.width != 1) recipe.origins["model.width"] = "";
  if (model.norm_eps > 0) recipe.origins["model.norm_eps"] = "";
  return recipe;
}

}  // namespace

void fetch_pretrained(Recipe& recipe) {
  const bool needs_config = recipe.model.name.empty() || !hub::sets_all_preprocessing(recipe);
  blaming(recipe, "model.weights",
          [&] { fetch_model(recipe.model.weights, needs_config, recipe); });
  if (const auto& teacher = recipe.distillation.teacher; teacher && recipe.distillation.share > 0) {
    Recipe unused = recipe_of(*teacher);
    blaming(recipe, "distillation.teacher", [&] { fetch_model(teacher->weights, true, unused); });
  }
}

ModelDescription describe_hub_model(const ModelOptions& options, const Preprocessing& otherwise) {
  const std::optional<hub::Reference> reference = hub::parse_reference(options.weights.string());
  std::optional<hub::Client> client;
  if (reference) client.emplace(hub::settings_from_environment(), *reference);
  const std::optional<hub::FindFile> find =
      reference ? [&](const std::string& name) { return client->find_first(std::vector{name}); }
                : files_beside(options);
  if (!find) return {options, otherwise};
  Recipe own = recipe_of(options);
  own.data.preprocessing = otherwise;
  std::vector<std::string> class_names = hub::apply_model_config(*find, own);
  return {own.model, own.data.preprocessing, std::move(class_names),
          own.origins.contains("data.channels")};
}

fs::path local_weights_file(const fs::path& weights) {
  const std::optional<hub::Reference> reference = hub::parse_reference(weights.string());
  if (!reference) {
    std::error_code error;
    for (const std::string& name : weights_files({})) {
      if (!weights.empty() && fs::exists(weights / name, error)) return weights / name;
    }
    return weights;
  }
  hub::Client client(hub::settings_from_environment(), *reference);
  const std::optional<fs::path> cached = client.find_first(weights_files(*reference));
  return cached ? *cached : fetch_weights(client, *reference);
}

}  // namespace qat
