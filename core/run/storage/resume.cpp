#include "core/run/storage/resume.h"

#include <algorithm>
#include <random>

#include "core/base/digest.h"
#include "core/base/error.h"
#include "core/base/text.h"
#include "core/dist/agreement.h"
#include "core/launch/activity.h"
#include "core/recipe/recipe_file.h"
#include "core/run/inputs/image_stamps.h"
#include "core/run/inputs/weights_defaults.h"

namespace qat {
namespace {

// So many replaced images are repairs. More make another data set.
constexpr int64_t kRepairsAlways = 3;
constexpr int64_t kImagesPerRepair = 100;
// With more gone, the data set is more likely half copied than cleaned.
constexpr int64_t kImagesKeptPerRemoved = 3;

struct SplitInputs {
  const char* name;
  const char* list_name;
  const ImageFolder& images;
};

std::array<SplitInputs, 2> splits_of(const Inputs& inputs) {
  return {{{"training", kTrainingListName, inputs.train},
           {"validation", kValidationListName, inputs.validation}}};
}

ImageChanges changes_to(const SplitInputs& split, const Checkpoint& checkpoint,
                        const NamedTensors& stamps) {
  if (has_stamps(checkpoint.tensors, split.name)) {
    return compare_stamps(checkpoint.tensors, stamps, split.name);
  }
  // The list's digest begins with its length, and only that can then be compared.
  const int64_t before = std::stoll(checkpoint.inputs.at(split.list_name));
  return {.removed = std::max<int64_t>(before - split.images.size(), 0)};
}

// A complete run answers with its old scores, so those must still be true.
bool may_go_on(const ImageChanges& changes, const SplitInputs& split, const Progress& progress,
               bool complete) {
  const int64_t few = std::max(kRepairsAlways, split.images.size() / kImagesPerRepair);
  if (!complete) {
    return changes.replaced <= few &&
           changes.removed <= std::max(few, split.images.size() / kImagesKeptPerRemoved);
  }
  if (changes.replaced > 0) return false;
  if (std::string_view(split.list_name) == kTrainingListName) return changes.removed <= few;
  // Then the images that are gone are the bad ones, which the scores had left out.
  return std::ranges::all_of(progress.last_scores, [&](const auto& named) {
    return named.second.images == split.images.size();
  });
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

std::optional<Checkpoint> share_checkpoint(Group& group, const RunFolder* folder,
                                           const Recipe& recipe) {
  report_activity("reading the checkpoint");
  const std::string bytes = group.broadcast(folder != nullptr ? folder->read_checkpoint() : "");
  if (bytes.empty()) return std::nullopt;
  const std::string source = recipe.output / kCheckpointFile;
  return to_checkpoint(parse_safetensors(bytes, source), source);
}

RunIdentity identify_run(const Recipe& given, const Inputs& inputs, const Checkpoint* resumed,
                         int threads, Group& group) {
  RunIdentity identity = {.given_keys = keys_given_in(given),
                          .image_stamps = as_tensors(inputs.held_out)};
  if (resumed != nullptr) {
    std::erase_if(identity.given_keys,
                  [&](const std::string& key) { return !resumed->plan.was_given(key); });
  }
  const NamedTensors earlier = resumed != nullptr ? resumed->tensors : NamedTensors();
  for (const SplitInputs& split : splits_of(inputs)) {
    identity.image_stamps.merge(stamp_images(split.images, split.name, earlier, threads, group));
  }
  // Two runs of one recipe are still two runs.
  std::random_device random;
  identity.id =
      resumed != nullptr ? resumed->run_id : fmt::format("{:08x}{:08x}", random(), random());
  return identity;
}

std::vector<std::string> changes_since(const Checkpoint& checkpoint, const Recipe& recipe,
                                       const Inputs& inputs, const RunIdentity& identity) {
  const bool complete = checkpoint.progress.phase == std::ssize(recipe.phases);
  std::vector<std::string> lines;
  std::map<std::string, std::string> before = checkpoint.inputs;
  for (const SplitInputs& split : splits_of(inputs)) {
    const ImageChanges changes = changes_to(split, checkpoint, identity.image_stamps);
    if (changes.added > 0 || changes.removed + changes.replaced == 0) continue;
    const std::string line =
        fmt::format("of the {} images, {} have been removed and {} replaced since step {}",
                    split.name, changes.removed, changes.replaced, checkpoint.progress.steps);
    if (!may_go_on(changes, split, checkpoint.progress, complete))
      refuse_as_another_run(recipe.output, line);
    lines.push_back(line);
    before[split.list_name] = inputs.digests.at(split.list_name);
  }
  require_unchanged(result_facts(recipe, before), result_facts(recipe, inputs.digests),
                    recipe.output);
  if (const ClassNames& classes = inputs.train.class_names();
      classes != checkpoint.plan.card.class_names) {
    refuse_as_another_run(recipe.output,
                          fmt::format("its {} classes were {}, and the {} now are {}",
                                      checkpoint.plan.card.class_names.size(),
                                      first_few(checkpoint.plan.card.class_names), classes.size(),
                                      first_few(classes)));
  }
  if (const auto& source = weights_source(recipe.model); !source.empty() && !inputs.start) {
    lines.push_back(
        fmt::format("the starting weights, {}, can no longer be read. The checkpoint "
                    "has all that the run needs",
                    source.string()));
  }
  return lines;
}

void claim_folder(const RunFolder& folder, const Recipe& recipe) {
  if (const std::optional<std::string> earlier = folder.recipe_of_earlier_results()) {
    const Recipe before = parse_recipe(*earlier, recipe.output / kRecipeFile);
    if (!folder.drop_untrained_models(before.phases.front().kind == PhaseKind::kFloat)) {
      require_unchanged(result_facts(before), result_facts(recipe), recipe.output);
    }
  }
  folder.claim_for_new_run();
}

}  // namespace qat
