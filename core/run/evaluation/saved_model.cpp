#include "core/run/evaluation/saved_model.h"

#include "core/base/files.h"
#include "core/io/model_files.h"
#include "core/run/storage/checkpoint.h"

namespace qat {

SavedModel load_saved_model(const std::filesystem::path& path, const Machine& machine) {
  const std::string source = path.string();
  const std::string bytes = read_file(path);
  if (!looks_like_safetensors(bytes) && path.extension() != ".safetensors") {
    const ModelCard card = card_in_deployed_file(bytes, source);
    return {card, "int8", nullptr,
            deployed_classifier(backend_of(card.target).open(card, bytes, source, machine.cores),
                                card.preprocessing)};
  }

  const TensorFile file = parse_safetensors(bytes, source);
  const FileHeader header = parse_metadata(file.metadata, source);
  const ModelCard& card = header.card;
  const auto simulated = [&](IntegerModel integers) -> SavedModel {
    return {
        card, "simulated", nullptr,
        simulated_classifier(card, std::move(integers), {machine.device, machine.kernels.get()})};
  };
  if (header.kind == FileKind::kInt8) return simulated(read_int8_file(card, file.tensors, source));

  std::unique_ptr<Model> model;
  if (header.kind == FileKind::kCheckpoint) {
    const Checkpoint checkpoint = to_checkpoint(file, source);
    model = std::make_unique<Model>(deployed_model(checkpoint, source, machine.device));
    if (checkpoint.progress.calibrated) return simulated(to_integer_model(*model));
  } else {
    model =
        std::make_unique<Model>(read_float_model(card.graph, file.tensors, source, machine.device));
  }
  Classifier classifier = float_classifier(*model, card.preprocessing, *machine.kernels);
  return {card, "float", std::move(model), std::move(classifier)};
}

}  // namespace qat
