#include "core/run/inputs/teacher_inputs.h"

#include <algorithm>
#include <utility>

#include "core/base/error.h"
#include "core/graph/transformers.h"
#include "core/launch/activity.h"
#include "core/run/inputs/given_weights.h"
#include "core/run/inputs/weights_defaults.h"

namespace qat {
namespace {

// The recipe has what the student's ONNX file shows of its input, but not what the teacher's does.
ModelDescription describe_teacher(const ModelOptions& options, const Preprocessing& student) {
  ModelDescription model = describe_model(options, student);
  model.options.norm_eps = norm_eps_of(model.options);
  if (model.says_channels) return model;
  Recipe own = {.model = options, .data = {.preprocessing = model.preprocessing}};
  take_defaults_from_onnx(own);
  model.preprocessing = own.data.preprocessing;
  return model;
}

}  // namespace

TeacherInputs read_teacher(const ModelOptions& given, const ModelCard& student,
                           const ClassSelection& classes) {
  const std::string source = weights_source(given).string();
  if (source.empty()) throw InputError("the teacher has no weights. Add them as `weights`");
  report_activity("reading the teacher");
  const ModelDescription model = describe_teacher(given, student.preprocessing);
  const auto& [options, own, named, says_channels] = model;
  Preprocessing preprocessing = student.preprocessing;
  preprocessing.mean = own.mean;
  preprocessing.stddev = own.stddev;
  preprocessing.channels = own.channels;
  auto [graph, imported, name] = make_architecture(
      options, {preprocessing, student.graph.classes(), listed_count(named, classes)});
  GivenWeights given_weights = read_given_weights(options);
  const auto is_scale = [](const auto& entry) { return entry.first.ends_with(kOutputScaleSuffix); };
  if (std::ranges::any_of(given_weights.tensors, is_scale))
    graph = with_output_scales(std::move(graph));
  const NamedTensors weights =
      options.weights.empty()
          ? std::move(imported.weights)
          : fitted_to(graph, own.channels, std::move(given_weights), model).tensors;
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
  return {std::move(graph), teacher.float_state(), preprocessing, head.needs_proof};
}

}  // namespace qat
