#include "core/train/resume.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <span>

#include "core/base/digest.h"
#include "core/base/error.h"
#include "core/dist/activity.h"
#include "core/dist/agreement.h"
#include "core/recipe/recipe_file.h"

namespace qat {
namespace {

constexpr size_t kChangesShown = 5;

// All that decides a run's result. A resume must find these as they were.
std::vector<Fact> result_facts(const Recipe& recipe,
                               const std::map<std::string, std::string>& digests) {
  std::vector<Fact> facts;
  for (const RecipeSetting& setting : settings_of(recipe)) {
    if (setting.shapes_result) facts.push_back({setting.key, setting.value});
  }
  for (const auto& [name, digest] : digests) facts.push_back({name, digest});
  return facts;
}

void require_unchanged(const std::vector<Fact>& before, const std::vector<Fact>& now,
                       const std::filesystem::path& folder) {
  std::map<std::string, std::array<std::string, 2>> values;
  for (const Fact& fact : before) values[fact.name][0] = fact.value;
  for (const Fact& fact : now) values[fact.name][1] = fact.value;
  std::vector<std::string> changes;
  for (const auto& [name, pair] : values) {
    const auto shown = [](const std::string& value) { return value.empty() ? "not set" : value; };
    if (pair[0] == pair[1]) continue;
    changes.push_back(fmt::format("{} was {} and is now {}", name, shown(pair[0]), shown(pair[1])));
  }
  if (changes.empty()) return;
  throw InputError(
      "{}: holds another run: {}{}. Undo the change to resume it, or choose another --output",
      folder.string(),
      fmt::join(std::span(changes).first(std::min(changes.size(), kChangesShown)), "; "),
      changes.size() > kChangesShown ? "; and more" : "");
}

}  // namespace

void require_same_run(Group& group, const Recipe& recipe, const Inputs& inputs) {
  std::vector<Fact> facts = result_facts(recipe, inputs.digests);
  // A resume may change these, but ranks that differ in them would not keep in step.
  for (const RecipeSetting& setting : settings_of(recipe)) {
    if (setting.key == "data.eval_batch_size" || setting.key == "runtime.precision" ||
        setting.key == "runtime.kernels") {
      facts.push_back({setting.key, setting.value});
    }
  }
  // For hosts whose versions of qat-train differ. Its other causes are among the facts above.
  Digest layers;
  for (NodeId id = 0; id < inputs.card.graph.size(); ++id) layers.add(inputs.card.graph[id].name);
  facts.push_back({"the model's list of layers", layers.hex()});
  if (const auto disagreement = find_disagreement(group, facts)) {
    throw InputError(
        "the ranks were not given the same run: {}. Give every host the same recipe, "
        "weights and images",
        *disagreement);
  }
}

void require_same_state(Group& group, const NamedTensors& state, int64_t step) {
  if (group.size() == 1) return;
  std::vector<Fact> digests;
  for (const auto& [name, tensor] : state) digests.push_back({name, digest_of({{name, tensor}})});
  if (const auto disagreement = find_disagreement(group, digests)) {
    throw RunError(
        "the ranks' states differ after step {}: the checksum of {}. The last checkpoint is kept. "
        "Check that all hosts have the same build and sound hardware, then run again",
        step, *disagreement);
  }
}

std::optional<Checkpoint> find_checkpoint(Group& group, const RunFolder* folder,
                                          const Recipe& recipe, const Inputs& inputs) {
  report_activity("reading the checkpoint");
  const std::string bytes = group.broadcast(folder != nullptr ? folder->read_checkpoint() : "");
  if (bytes.empty()) {
    if (const auto earlier =
            folder != nullptr ? folder->recipe_of_earlier_results() : std::nullopt) {
      require_unchanged(result_facts(parse_recipe(*earlier, recipe.output / kRecipeFile), {}),
                        result_facts(recipe, {}), recipe.output);
    }
    return std::nullopt;
  }
  const std::string source = recipe.output / kCheckpointFile;
  Checkpoint checkpoint = to_checkpoint(parse_safetensors(bytes, source), source);
  // Parsing the old recipe again gives it the defaults of any keys that are newer than it.
  require_unchanged(result_facts(parse_recipe(checkpoint.recipe, source), checkpoint.inputs),
                    result_facts(recipe, inputs.digests), recipe.output);
  return checkpoint;
}

}  // namespace qat
