#include "core/run/storage/model_outputs.h"

#include "core/backends/backend.h"
#include "core/io/model_files.h"
#include "core/ptq/layer_state.h"

namespace qat {
namespace {

// Smoothing sets them only where layers with weights read the output, and PyTorch's models have
// none.
Model without_output_scales(Model model) {
  const Graph& graph = model.graph();
  for (const NodeId id : graph.all().ids()) {
    if (!graph[id].has_weights() || !graph[graph[id].input()].rescales()) continue;
    const at::Tensor scales = model.channels_of(model.output_scales(), graph[id].input());
    if (scales.ne(1).any().item<bool>())
      model.weights_of(model.parameters(), id).movedim(1, -1).mul_(scales);
  }
  model.output_scales().fill_(1);
  return model;
}

}  // namespace

OutputFiles float_outputs(const ModelCard& card, const Model& model, int64_t steps) {
  return {{kFloatFile, to_safetensors(to_float_file(card, model, steps))}};
}

OutputFiles int8_outputs(const ModelCard& card, const Model& trained, Pins pins,
                         const IntegerModel& model, int64_t steps) {
  OutputFiles files = backend_of(card.target).files_for(card, model);
  files.insert(files.begin(), {kInt8File, to_safetensors(to_int8_file(card, model))});
  files.push_back(
      {kTrainedFile, to_safetensors(to_float_file(
                         card, without_output_scales(with_usable_floats(trained, pins)), steps))});
  return files;
}

std::vector<std::string> model_output_names() {
  std::vector<std::string> names = deployed_file_names();
  names.insert(names.begin(), {kFloatFile, kInt8File, kTrainedFile});
  return names;
}

}  // namespace qat
