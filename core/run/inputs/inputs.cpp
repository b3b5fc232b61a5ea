#include "core/run/inputs/inputs.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/hub/pretrained.h"
#include "core/hub/reference.h"
#include "core/io/safetensors.h"
#include "core/io/weights_file.h"
#include "core/launch/activity.h"
#include "core/recipe/blame.h"
#include "core/recipe/default_training.h"
#include "core/recipe/recipe_file.h"
#include "core/run/inputs/weights_defaults.h"

namespace qat {
namespace {

constexpr const char* kWeightsName = "the content of model.weights";
constexpr const char* kOnnxName = "the content of model.onnx";

NamedTensors read_given_weights(const ModelOptions& options) {
  const std::filesystem::path file = local_weights_file(options.weights);
  const std::optional<FileHeader> own = read_own_header(file);
  if (own && own->kind == FileKind::kCheckpoint) {
    return deployed_model(read_checkpoint(file), file).float_state();
  }
  if (own && own->kind == FileKind::kInt8) {
    throw InputError(
        "{}: it holds integers, and training needs floats. Give its run's checkpoint.safetensors",
        file.string());
  }
  return own || !options.onnx.empty() ? read_own_weights(file) : read_weights(file);
}

// What a file of ours, or a hub model's config, says. The rest is as in `otherwise`.
ModelDescription describe(ModelOptions options, const Preprocessing& otherwise) {
  if (std::optional<ModelCard> card = own_card_of(options)) {
    options.stem = stem_of(*card, options);
    return {std::move(options), card->preprocessing, std::move(card->class_names)};
  }
  return describe_hub_model(options, otherwise);
}

// The outputs of the head that the run would take rows from.
int64_t listed_count(const ClassNames& named, const ClassSelection& classes) {
  return std::ssize(named.empty() || !classes.kept.empty() ? classes.listed : named);
}

std::string describe_misfit(const HeadMatch& head) {
  if (!head.by_name) {
    return fmt::format("its head is not for the data's {} classes", head.outputs.size());
  }
  return fmt::format(
      "its head has no output for {}{}", first_few(head.unknown),
      head.unused.empty() ? "" : ", and the data have no class " + first_few(head.unused));
}

TeacherInputs read_teacher(const ModelOptions& given, const ModelCard& student,
                           const ClassSelection& classes) {
  const std::string source = weights_source(given).string();
  if (source.empty()) throw InputError("the teacher has no weights. Add them as `weights`");
  report_activity("reading the teacher");
  const auto [options, own, named] = describe(given, student.preprocessing);
  auto [graph, imported, name] =
      make_architecture(options, student.graph.classes(), student.preprocessing.image_size,
                        listed_count(named, classes));
  const NamedTensors weights =
      options.weights.empty() ? std::move(imported.weights) : read_given_weights(options);
  const HeadMatch head =
      match_head(weights, graph, named, student.class_names, classes, options.head);
  const Model teacher(graph, no_quantizers(graph), at::kCPU);
  load_matched_weights(teacher, weights, head, source);
  if (head.new_outputs() > 0) {
    throw InputError(
        "{}: {}. Use a teacher that was trained on the data's classes, or list its classes in "
        "data.classes",
        source, describe_misfit(head));
  }
  Preprocessing preprocessing = student.preprocessing;
  preprocessing.mean = own.mean;
  preprocessing.stddev = own.stddev;
  return {std::move(graph), teacher.float_state(), preprocessing, head.needs_proof};
}

// Fills in the card, the starting weights and their digests.
void read_model(const Recipe& recipe, const ClassSelection& classes, Inputs& inputs) {
  report_activity("reading the weights");
  const ModelOptions& options = recipe.model;
  NamedTensors weights =
      blaming(recipe, "model.weights", [&] { return read_given_weights(options); });
  const ClassNames named = blaming(recipe, options.weights.empty() ? "model.onnx" : "model.weights",
                                   [&] { return describe(options, {}).class_names; });
  auto [card, imported] =
      make_recipe_model(recipe, inputs.train.class_names(), listed_count(named, classes));
  if (!classes.kept.empty()) card.class_list = classes.listed;
  inputs.card = std::move(card);
  inputs.digests[kWeightsName] = options.weights.empty() ? "none" : digest_of(weights);
  if (!options.onnx.empty()) inputs.digests[kOnnxName] = imported.digest;
  if (weights_source(options).empty()) return;
  if (options.weights.empty()) weights = std::move(imported.weights);
  HeadMatch head = blaming(recipe, "model.head", [&] {
    return match_head(weights, inputs.card.graph, named, inputs.card.class_names, classes,
                      options.head);
  });
  inputs.start = {std::move(weights), std::move(head), imported.image_size};
}

// The starting weights are read only to see that this is the same run.
void reread_model(const Recipe& recipe, const ClassSelection& classes, const Checkpoint& resumed,
                  Inputs& inputs) {
  const ModelOptions before = parse_recipe(resumed.plan.recipe, "the checkpoint").model;
  const bool same_paths =
      before.weights == recipe.model.weights && before.onnx == recipe.model.onnx;
  try {
    read_model(recipe, classes, inputs);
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
  throw InputError(
      "{}: {}. {} in data.classes. To learn new classes, {}", source, describe_misfit(head),
      head.by_name ? "If classes were renamed, list them in the head's order"
                   : "If it has them among others, list all of its classes",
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

std::vector<double> class_weights_of(const Recipe& recipe, const ImageFolder& train) {
  const ClassWeights& asked = recipe.training.class_weights;
  if (!asked.in_use()) return {};
  const std::vector<int64_t> counts = train.images_per_class();
  std::vector<double> weights = asked.listed;
  if (asked.balanced) {
    for (const int64_t count : counts)
      weights.push_back(1 / std::max(static_cast<double>(count), 1.0));
  }
  blaming(recipe, "training.class_weights", [&] {
    if (weights.size() == counts.size()) return;
    throw InputError(
        "it has {} weights, and there are {} classes ({}). Give one for each, in that order",
        weights.size(), counts.size(), first_few(train.class_names()));
  });
  const double total = std::inner_product(weights.begin(), weights.end(), counts.begin(), 0.0);
  for (double& weight : weights) weight *= static_cast<double>(train.size()) / total;
  return weights;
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
  if (start.exported_size != 0 && start.exported_size != inputs.card.preprocessing.image_size) {
    line += fmt::format(", exported for images of {} px", start.exported_size);
  }
  return line + describe(start.head) + (start.fitted.empty() ? "" : ", fitted to their features");
}

}  // namespace qat
