#include "core/run/inputs/inputs.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <span>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/hub/reference.h"
#include "core/io/safetensors.h"
#include "core/launch/activity.h"
#include "core/recipe/blame.h"
#include "core/recipe/default_training.h"
#include "core/recipe/recipe_file.h"
#include "core/run/inputs/class_weights.h"
#include "core/run/inputs/given_weights.h"
#include "core/run/inputs/weights_defaults.h"

namespace qat {
namespace {

constexpr const char* kWeightsName = "the content of model.weights";
constexpr const char* kOnnxName = "the content of model.onnx";

std::string warn_of_lost_zeros(const Recipe& recipe, const NamedTensors& weights,
                               const Graph& graph) {
  constexpr double kSurelyPruned = 0.25;
  if (recipe.origins.contains("training.keep_zeros") ||
      recipe.phases.back().kind == PhaseKind::kPtq)
    return "";
  const double share = share_of_zeros(weights, graph);
  if (share < kSurelyPruned) return "";
  return fmt::format(
      "{:.0f}% of the weights are zero, and training fills them in. If the model is pruned, set "
      "training.keep_zeros: true",
      100 * share);
}

// Fills in the card, the starting weights and their digests.
void read_model(const Recipe& recipe, const ClassSelection& classes, Inputs& inputs,
                const Graph* earlier = nullptr) {
  report_activity("reading the weights");
  const ModelOptions& options = recipe.model;
  GivenWeights given =
      blaming(recipe, "model.weights", [&] { return read_given_weights(options); });
  const ModelDescription model =
      blaming(recipe, options.weights.empty() ? "model.onnx" : "model.weights",
              [&] { return describe_model(options, {}); });
  const ClassNames& named = model.class_names;
  auto [card, imported] =
      make_recipe_model(recipe, inputs.train.class_names(), listed_count(named, classes), earlier);
  if (!classes.kept.empty()) card.class_list = classes.listed;
  inputs.card = std::move(card);
  NamedTensors all = with_prefix("beside.", given.beside);
  all.insert(given.tensors.begin(), given.tensors.end());
  inputs.digests[kWeightsName] = options.weights.empty() ? "none" : digest_of(all);
  if (!options.onnx.empty()) inputs.digests[kOnnxName] = imported.digest;
  if (weights_source(options).empty()) return;
  auto [weights, left_out] = blaming(recipe, "model.weights", [&]() -> FittedWeights {
    if (options.weights.empty()) return {std::move(imported.weights)};
    const Preprocessing& steps = inputs.card.preprocessing;
    FittedWeights fitted = fitted_to(inputs.card.graph, steps.channels, std::move(given), model);
    if (!recipe.origins.contains("data.mean") || !recipe.origins.contains("data.std"))
      require_same_normalization(fitted.left_out, steps, options.weights);
    return fitted;
  });
  if (std::string warning = warn_of_lost_zeros(recipe, weights, inputs.card.graph);
      !warning.empty())
    inputs.warnings.push_back(std::move(warning));
  HeadMatch head = blaming(recipe, "model.head", [&] {
    return match_head(weights, inputs.card.graph, named, inputs.card.class_names, classes,
                      options.head);
  });
  inputs.start = {std::move(weights), std::move(head), imported.image_size};
  for (const auto& [name, tensor] : left_out) inputs.start->left_out.push_back(name);
}

// The starting weights are read only to see that this is the same run.
void reread_model(const Recipe& recipe, const ClassSelection& classes, const Checkpoint& resumed,
                  Inputs& inputs) {
  const ModelOptions before = parse_recipe(resumed.plan.recipe, "the checkpoint").model;
  const bool same_paths =
      before.weights == recipe.model.weights && before.onnx == recipe.model.onnx;
  try {
    read_model(recipe, classes, inputs, &resumed.plan.card.graph);
  } catch (const std::runtime_error&) {
    if (!same_paths) throw;
  }
  // A branch on the hub may move on, which is not the user's doing.
  if (same_paths && (!inputs.start || hub::parse_reference(before.weights.string()))) {
    for (const char* name : {kWeightsName, kOnnxName}) {
      if (resumed.inputs.contains(name)) inputs.digests[name] = resumed.inputs.at(name);
    }
  }
  inputs.card = resumed.plan.card;
}

bool may_be_renamed(const HeadMatch& head) {
  return head.by_name && head.pretrained_outputs == std::ssize(head.outputs);
}

// New outputs are random, so what does not learn them from the labels would hand over noise.
void require_training_for(const HeadMatch& head, const Recipe& recipe, const std::string& source) {
  if (head.new_outputs() == 0 || recipe.phases.front().kind == PhaseKind::kFloat) return;
  const bool teaches_itself = recipe.distillation.share > 0 && !recipe.distillation.teacher;
  const bool learns = recipe.phases.back().kind != PhaseKind::kPtq && !teaches_itself &&
                      !has_default_training(recipe);
  if (learns && !may_be_renamed(head)) return;
  if (recipe.model.head == HeadChoice::kNew) {
    throw InputError(
        "model.head is new, and only a float phase would train it. Give phases that "
        "begin with float");
  }
  const char* remedy =
      head.by_name ? " If classes were renamed, list them in the head's order in data.classes."
                   : " If it has them among others, list all of its classes in data.classes.";
  throw InputError(
      "{}: {}.{} To learn new classes, {}", source, describe_misfit(head),
      head.pretrained_outputs > 0 ? remedy : "",
      has_default_training(recipe) ? "set model.head: new" : "give phases that begin with float");
}

std::string describe(const HeadMatch& head) {
  const int64_t classes = std::ssize(head.outputs);
  if (head.new_outputs() == classes)
    return fmt::format(", with a new head for {} classes", classes);
  if (head.new_outputs() > 0) return ", with new outputs for " + first_few(head.unknown);
  const bool unchanged = classes == head.pretrained_outputs && std::ranges::is_sorted(head.outputs);
  return head.by_name && !unchanged ? ", with its outputs rearranged to follow the data's classes"
                                    : "";
}

}  // namespace

Inputs read_inputs(const Recipe& recipe, const Checkpoint* resumed, int threads) {
  DataSet data =
      read_data_set(recipe, resumed != nullptr ? held_out_of(*resumed) : HeldOut(), threads);
  Inputs inputs = {.train = std::move(data.train),
                   .validation = std::move(data.validation),
                   .warnings = std::move(data.warnings),
                   .held_out = std::move(data.held_out)};
  class_weights_of(recipe, inputs.train);
  for (const auto& [name, images] : {std::pair(kTrainingListName, &inputs.train),
                                     std::pair(kValidationListName, &inputs.validation)}) {
    inputs.digests[name] = fmt::format("{} files ({})", images->size(), images->digest());
  }
  if (!data.classes.listed.empty()) inputs.digests["the class list"] = data.classes.digest;
  if (resumed != nullptr) {
    reread_model(recipe, data.classes, *resumed, inputs);
  } else {
    read_model(recipe, data.classes, inputs);
  }
  if (const auto& options = recipe.distillation.teacher; options && recipe.distillation.share > 0) {
    const TeacherInputs& teacher =
        inputs.teacher.emplace(blaming(recipe, "distillation.teacher", [&] {
          return read_teacher(*options, inputs.card, data.classes);
        }));
    inputs.digests["the teacher"] = digest_of_model(teacher.graph, teacher.weights);
  }
  return inputs;
}

bool has_new_classes(const Inputs& inputs) {
  return inputs.start && inputs.start->head.new_outputs() > 0 &&
         !may_be_renamed(inputs.start->head);
}

std::string start_model(const Model& model, const Recipe& recipe, const Inputs& inputs) {
  initialize_weights(model, recipe.seed);
  if (!inputs.start) return "weights: random";
  const StartingWeights& start = *inputs.start;
  const std::string source = weights_source(recipe.model).string();
  blaming(recipe, recipe.model.weights.empty() ? "model.onnx" : "model.weights",
          [&] { load_matched_weights(model, start.tensors, start.head, source); });
  require_training_for(start.head, recipe, source);
  const NamedTensors state = model.float_state();
  for (const auto& [name, tensor] : start.fitted)
    state.at(name).copy_(tensor.view_as(state.at(name)));
  std::string line = fmt::format("weights: {}", source);
  const Preprocessing& steps = inputs.card.preprocessing;
  if (start.exported_size.area() != 0 && start.exported_size != steps.image_size) {
    line += fmt::format(", exported for images of {} px", size_text(start.exported_size));
  }
  line += describe(start.head) + (start.fitted.empty() ? "" : ", fitted to their features");
  if (!start.left_out.empty()) line += "; left out: " + first_few(start.left_out);
  if (recipe.model.weights.empty()) {
    const auto shown = [&](const auto& values) {
      return std::span(values).first(count_of(steps.channels));
    };
    line += fmt::format("; it is given {} with mean {::.4g} and std {::.4g}",
                        name_of(steps.channels), shown(steps.mean), shown(steps.stddev));
  }
  return line;
}

}  // namespace qat
