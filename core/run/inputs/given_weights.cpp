#include "core/run/inputs/given_weights.h"

#include <utility>

#include "core/base/error.h"
#include "core/ptq/layer_state.h"
#include "core/run/inputs/position_fitting.h"
#include "core/run/inputs/weights_defaults.h"
#include "core/run/storage/checkpoint.h"

namespace qat {

GivenWeights read_given_weights(const ModelOptions& options) {
  const std::filesystem::path file = local_weights_file(options.weights);
  const std::optional<FileHeader> own = read_own_header(file);
  if (own && own->kind == FileKind::kCheckpoint) {
    const Checkpoint checkpoint = read_checkpoint(file);
    return {with_usable_floats(deployed_model(checkpoint, file), checkpoint.progress.pins)
                .float_state()};
  }
  if (own && own->kind == FileKind::kInt8) {
    throw InputError(
        "{}: it holds integers, and training needs floats. Give its run's checkpoint.safetensors",
        file.string());
  }
  if (own || !options.onnx.empty()) return {read_own_weights(file)};
  return read_weights(file, options.prefix);
}

FittedWeights fitted_to(const Graph& graph, Channels channels, GivenWeights given,
                        const ModelDescription& model) {
  fit_positions(
      given, graph,
      model.says_channels ? std::optional(input_shape(model.preprocessing)) : std::nullopt);
  FittedWeights fitted = fit_to_graph(std::move(given), graph);
  fit_to_channels(fitted.tensors, graph,
                  model.says_channels ? std::optional(model.preprocessing.channels) : std::nullopt,
                  channels, model.options.weights);
  return fitted;
}

ModelDescription describe_model(ModelOptions options, const Preprocessing& otherwise) {
  if (std::optional<ModelCard> card = own_card_of(options)) {
    options.stem = stem_of(*card, options);
    return {std::move(options), card->preprocessing, std::move(card->class_names), true};
  }
  if (options.onnx.empty()) return describe_hub_model(options, otherwise);
  return {std::move(options), otherwise};
}

}  // namespace qat
