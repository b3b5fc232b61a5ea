#include "core/run/preparation.h"

#include "core/engine/host_memory.h"
#include "core/graph/transformers.h"
#include "core/recipe/default_training.h"
#include "core/recipe/defaults.h"
#include "core/run/budget.h"
#include "core/run/probing/feature_probe.h"
#include "core/run/storage/resume.h"

namespace qat {
namespace {

Recipe laid_over(const GivenRecipe& given, std::string_view default_training) {
  if (!has_default_training(given.plain)) return given.plain;
  Recipe recipe = parse_recipe(given.text, default_training);
  recipe.output = given.plain.output;
  return recipe;
}

// What the weights brought is copied, since asking the hub again would keep the ranks waiting.
Recipe with_weights_defaults(Recipe recipe, const GivenRecipe& given) {
  const Recipe& known = given.for_new_run;
  recipe.model = known.model;
  for (const RecipeSetting& setting : settings_of(known)) {
    const auto origin = known.origins.find(setting.key);
    if (origin == known.origins.end() || given.plain.origins.contains(setting.key)) continue;
    set_default(recipe, setting.key, setting.value, origin->second);
  }
  return recipe;
}

std::vector<std::string> describe_choices(const Recipe& recipe, const Graph& graph,
                                          const FeatureProbe& probe) {
  const char* norms =
      recipe.training.freeze_bn ? "with batch norm frozen, " : "with batch norm live, ";
  const Phase& phase = recipe.phases.front();
  const Augmentation& augmentation = recipe.data.augmentation;
  const auto either = [](bool holds, const char* so, const char* otherwise) {
    return holds ? so : otherwise;
  };
  return {fmt::format("the classes are new. A linear head on the pretrained features scores "
                      "{:.0f}% on training images that it has not seen",
                      probe.balanced_top1()),
          fmt::format("chosen, as recipe.yaml has it: fine-tune for {} {} at a rate of {:.2g}, "
                      "{}then quantize",
                      phase.epochs + phase.steps,
                      either(phase.steps > 0, "steps", either(phase.epochs > 1, "epochs", "epoch")),
                      phase.lr, either(is_like_transformer(graph), "", norms)),
          fmt::format("chosen: {}, {}, and {}",
                      either(augmentation.flip_probability > 0, "mirroring", "no mirroring"),
                      either(augmentation.crop_scale[0] < 1, "random crops", "no crops"),
                      either(recipe.training.class_weights.in_use(),
                             "weights for the unequal classes", "no class weights"))};
}

// Those that take no look at the images.
DataFacts facts_of(const Inputs& inputs, const Place& place) {
  const Graph& graph = inputs.card.graph;
  DataFacts facts = {.images_per_class = inputs.train.images_per_class(),
                     .image_size = inputs.card.preprocessing.image_size,
                     .ranks = place.ranks,
                     .is_for_transformer = is_like_transformer(graph)};
  for (const ActivationQuantizer& quantizer : inputs.card.placement.quantizers) {
    facts.activation_bits = std::min(facts.activation_bits, quantizer.spec.bits);
  }
  for (const NodePlacement& placed : inputs.card.placement.nodes) {
    if (placed.weights) facts.weight_bits = std::min(facts.weight_bits, placed.weights->bits);
  }
  if (inputs.start && facts.is_for_transformer)
    facts.weight_size = weight_size_of(graph, inputs.start->tensors);
  return facts;
}

// Fine-tuning's own way to crop is known before the rest of it, and the probe must see that.
FeatureProbe choose_fine_tuning(const GivenRecipe& given, const Place& place, DataFacts facts,
                                Preparation& run) {
  Inputs& inputs = run.inputs;
  const Recipe draft = with_weights_defaults(laid_over(given, fine_tuning_for(facts)), given);
  const Preprocessing& steps = inputs.card.preprocessing = draft.data.preprocessing;
  if (inputs.teacher) {
    inputs.teacher->preprocessing.crop_mode = steps.crop_mode;
    inputs.teacher->preprocessing.resize_size = steps.resize_size;
  }
  FeatureProbe probe(draft, inputs, run.machine, place.group, /*tries_augmentation=*/true);
  probe.add_findings(facts);
  // Processors of different models may find slightly different features.
  run.default_training = place.group.broadcast(fine_tuning_for(facts));
  return probe;
}

Preparation prepare_resume(const GivenRecipe& given, const Checkpoint& resumed,
                           const Place& place) {
  const std::string& saved = resumed.plan.default_training;
  Recipe plain = laid_over(given, saved.empty() ? quantizing_only() : saved);
  Recipe recipe = follow_plan(plain, with_weights_defaults(plain, given), resumed.plan);
  Inputs inputs = read_inputs(recipe, &resumed, place.cores);
  require_same_run(place.group, recipe, inputs);
  Machine machine =
      set_up_machine(recipe, inputs.card.placement, place.device, place.cores, place.group);
  return {std::move(plain), std::move(recipe), std::move(inputs), std::move(machine), saved};
}

}  // namespace

Preparation prepare_run(const GivenRecipe& given, const Checkpoint* resumed, const Place& place) {
  if (resumed != nullptr) return prepare_resume(given, *resumed, place);
  if (given.failure) std::rethrow_exception(given.failure);
  Preparation run = {.inputs = read_inputs(given.for_new_run, nullptr, place.cores)};
  require_same_run(place.group, given.for_new_run, run.inputs);
  require_reachable_size(given.for_new_run, run.inputs.card);
  run.machine = set_up_machine(given.for_new_run, run.inputs.card.placement, place.device,
                               place.cores, place.group);
  std::optional<FeatureProbe> probe;
  if (has_default_training(given.plain)) {
    const DataFacts facts = facts_of(run.inputs, place);
    run.default_training = quantizing_for(facts);
    if (has_new_classes(run.inputs)) probe.emplace(choose_fine_tuning(given, place, facts, run));
  }
  run.given = laid_over(given, run.default_training);
  run.recipe = with_weights_defaults(run.given, given);
  require_same_run(place.group, run.recipe, run.inputs);
  if (probe) run.choices = describe_choices(run.recipe, run.inputs.card.graph, *probe);

  std::optional<StartingWeights>& start = run.inputs.start;
  if (!run.recipe.training.fit_head || !start || start->head.new_outputs() == 0) return run;
  if (!probe) probe.emplace(run.recipe, run.inputs, run.machine, place.group, false);
  start->fitted = probe->head_for(run.recipe, run.inputs);
  probe.reset();
  give_back_freed_memory();
  return run;
}

}  // namespace qat
