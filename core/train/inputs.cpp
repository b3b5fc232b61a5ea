#include "core/train/inputs.h"

#include <ATen/ops/tensor.h>

#include <utility>

#include "core/base/error.h"
#include "core/dist/activity.h"
#include "core/formats/safetensors.h"
#include "core/formats/weights_file.h"
#include "core/graph/head.h"
#include "core/recipe/blame.h"
#include "core/recipe/default_training.h"
#include "core/train/data_set.h"

namespace qat {
namespace {

// Cuts a pretrained head that has a row for each listed class down to the classes that are kept.
void slice_head(NamedTensors& weights, const Graph& graph, const ClassSelection& classes) {
  if (classes.kept.empty()) return;
  for (auto& [name, tensor] : weights) {
    if (belongs_to_head(name, graph) && tensor.dim() > 0 &&
        tensor.size(0) == std::ssize(classes.listed)) {
      tensor = tensor.index_select(0, at::tensor(classes.kept));
    }
  }
}

const std::filesystem::path& weights_source(const ModelOptions& options) {
  return options.weights.empty() ? options.onnx : options.weights;
}

NamedTensors read_given_weights(const ModelOptions& options) {
  return options.onnx.empty() ? read_weights(options.weights) : read_own_weights(options.weights);
}

TeacherInputs read_teacher(const ModelOptions& options, const ModelCard& student,
                           const ClassSelection& classes) {
  const std::string source = weights_source(options).string();
  if (source.empty()) throw InputError("the teacher has no weights. Add them as `weights`");
  report_activity("reading the teacher");
  auto [graph, imported] =
      make_architecture(options, student.graph.classes(), student.preprocessing.image_size);
  NamedTensors weights =
      options.weights.empty() ? std::move(imported.weights) : read_given_weights(options);
  slice_head(weights, graph, classes);
  const Model teacher(graph, no_quantizers(graph), at::kCPU);
  if (load_float_weights(teacher, weights, source) == Head::kNew) {
    throw InputError(
        "{}: its head is not for the data's {} classes. Use a teacher that was trained on them, or "
        "list its classes in data.classes",
        source, graph.classes());
  }
  return {std::move(graph), teacher.float_state()};
}

}  // namespace

Inputs read_inputs(const Recipe& recipe) {
  report_activity("reading the weights");
  NamedTensors weights =
      blaming(recipe, "model.weights", [&] { return read_given_weights(recipe.model); });
  DataSet data = read_data_set(recipe);
  auto [card, imported] = make_recipe_model(recipe, data.train.class_names());

  const auto describe = [](const ImageFolder& images) {
    return fmt::format("{} files ({})", images.size(), images.digest());
  };
  std::map<std::string, std::string> digests = {
      {"the training file list", describe(data.train)},
      {"the validation file list", describe(data.validation)},
      {"the content of model.weights", recipe.model.weights.empty() ? "none" : digest_of(weights)}};
  if (!data.classes.kept.empty()) card.class_list = data.classes.listed;
  if (!data.classes.listed.empty()) digests["the class list"] = data.classes.digest;
  if (!recipe.model.onnx.empty()) digests["the content of model.onnx"] = imported.digest;
  if (recipe.model.weights.empty()) weights = std::move(imported.weights);
  slice_head(weights, card.graph, data.classes);

  Inputs inputs = {.train = std::move(data.train),
                   .validation = std::move(data.validation),
                   .card = std::move(card),
                   .weights = std::move(weights),
                   .exported_size = imported.image_size,
                   .digests = std::move(digests)};
  if (const auto& options = recipe.distillation.teacher; options && recipe.distillation.share > 0) {
    const TeacherInputs& teacher =
        inputs.teacher.emplace(blaming(recipe, "distillation.teacher", [&] {
          return read_teacher(*options, inputs.card, data.classes);
        }));
    inputs.digests["the teacher"] = digest_of_model(teacher.graph, teacher.weights);
  }
  return inputs;
}

std::string start_model(const Model& model, const Recipe& recipe, const Inputs& inputs) {
  initialize_weights(model, recipe.seed);
  const std::string source = weights_source(recipe.model).string();
  if (source.empty()) return "weights: random";
  const Head head = blaming(recipe, recipe.model.weights.empty() ? "model.onnx" : "model.weights",
                            [&] { return load_float_weights(model, inputs.weights, source); });
  std::string line = fmt::format("weights: {}", source);
  if (inputs.exported_size != 0 && inputs.exported_size != inputs.card.preprocessing.image_size) {
    line += fmt::format(", exported for images of {} px", inputs.exported_size);
  }
  if (head == Head::kNew) {
    if (has_default_training(recipe)) {
      throw InputError(
          "{}: its head is not for the data's {} classes, and the default training only quantizes. "
          "List its classes in data.classes, or give phases that begin with float",
          source, model.graph().classes());
    }
    line += fmt::format(", with a new head for {} classes", model.graph().classes());
  }
  return line;
}

}  // namespace qat
