#include "core/run/evaluation/saved_model.h"

#include "core/base/error.h"
#include "core/base/files.h"
#include "core/io/model_files.h"
#include "core/run/evaluation/foreign_model.h"
#include "core/run/storage/checkpoint.h"

namespace qat {
namespace {

SavedModel load_tensors(const std::string& bytes, const std::string& source,
                        const Machine& machine) {
  const TensorFile file = parse_safetensors(bytes, source);
  const FileHeader header = parse_metadata(file.metadata, source);
  const ModelCard& card = header.card;
  const auto simulated = [&](const IntegerModel& integers) -> SavedModel {
    return {
        .card = card,
        .kind = "simulated",
        .classifier = simulated_classifier(card, integers, {machine.device, machine.kernels.get()}),
        .trace = [card, integers](const at::Tensor& pixels) {
          return backend_of(card.target).trace(card, integers, pixels);
        }};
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

// How images are read and cropped may change. The rest is part of the model.
SavedModel overridden(SavedModel model, const std::vector<std::string>& overrides,
                      const std::string& source) {
  Preprocessing& own = model.card.preprocessing;
  const DataOptions data = with_overrides(own, overrides).data;
  const Preprocessing& asked = data.preprocessing;
  if (asked.image_size != own.image_size || asked.mean != own.mean || asked.stddev != own.stddev ||
      asked.channels != own.channels || !data.layout.classes.empty()) {
    throw InputError(
        "{}: it has its own data.image_size, data.channels, data.mean, data.std and data.classes. "
        "Leave them out",
        source);
  }
  own = asked;
  return model;
}

}  // namespace

SavedModel load_saved_model(const std::filesystem::path& path,
                            const std::vector<std::string>& overrides, const Machine& machine) {
  const std::string source = path.string();
  const std::string bytes = read_file(path);
  if (looks_like_safetensors(bytes) || path.extension() == ".safetensors") {
    return overridden(load_tensors(bytes, source, machine), overrides, source);
  }
  const std::optional<ModelCard> card = card_in_deployed_file(bytes, source);
  if (!card) return load_foreign(path, overrides, machine.cores);
  const std::shared_ptr<const Runner> runner =
      backend_of(card->target).open(*card, bytes, source, machine.cores);
  return overridden({.card = *card,
                     .kind = "int8",
                     .classifier = deployed_classifier(runner),
                     .note = runner->note(),
                     .trace = [runner](const at::Tensor& pixels) { return runner->trace(pixels); }},
                    overrides, source);
}

}  // namespace qat
