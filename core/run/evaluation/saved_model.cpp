#include "core/run/evaluation/saved_model.h"

#include "core/base/files.h"
#include "core/state/initialization.h"
#include "core/io/model_files.h"
#include "core/run/storage/checkpoint.h"
#include "core/run/deployed_model.h"

namespace qat {

SavedModel load_saved_model(const std::filesystem::path& path, const Machine& machine) {
  const std::string source = path.string();
  const std::string bytes = read_file(path);
  if (!looks_like_safetensors(bytes) && path.extension() != ".safetensors") {
    const auto session = std::make_shared<OnnxSession>(bytes, source, machine.cores);
    return {session->card(), "int8", nullptr, onnx_classifier(session)};
  }

  const TensorFile file = parse_safetensors(bytes, source);
  const FileHeader header = parse_metadata(file.metadata, source);
  const ModelCard& card = header.card;
  const auto simulated = [&](IntegerModel integers) -> SavedModel {
    return {card, "simulated", nullptr,
            simulated_classifier(std::move(integers), card.preprocessing, machine.device)};
  };
  if (header.kind == FileKind::kInt8) return simulated(read_int8_file(card, file.tensors, source));

  auto model = std::make_unique<Model>(make_model(card, machine.device));
  if (header.kind == FileKind::kCheckpoint && to_checkpoint(file, source).progress.calibrated) {
    restore_deployed(model->state(), file.tensors, source);
    return simulated(to_integer_model(*model));
  }
  const NamedTensors weights = model->float_state();
  restore_deployed(weights, file.tensors, source);
  // For its checks of the values.
  load_float_weights(*model, weights, source);
  Classifier classifier = float_classifier(*model, card.preprocessing, *machine.kernels);
  return {card, "float", std::move(model), std::move(classifier)};
}

}  // namespace qat
