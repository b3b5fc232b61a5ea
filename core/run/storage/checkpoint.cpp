#include "core/run/storage/checkpoint.h"

#include <ATen/ops/tensor.h>

#include <nlohmann/json.hpp>

#include "core/base/digest.h"
#include "core/base/error.h"
#include "core/base/files.h"
#include "core/base/seal.h"
#include "core/io/model_files.h"

namespace qat {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Score, images, top1_hits, top5_hits, balanced_top1,
                                                loss, labels, predictions)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LossWatch, start, recent)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Pins, weights, activations, learned_weights)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WidthOption, narrow, bytes, top1, divergence)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WidthChoice, curve, chosen, images, float_top1)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Progress, phase, epochs_in_phase, steps_in_phase,
                                                epochs, steps, quantized_steps, images_in_epoch,
                                                images_per_step, calibrated, metrics_bytes, loss,
                                                last_scores, best_scores, best_steps, passed_over,
                                                fallback_steps, stale_epochs, losses, blocks_done,
                                                pins, widths)

namespace {

using Json = nlohmann::json;

constexpr const char* kRecipeKey = "qat_train.recipe";
constexpr const char* kInputsKey = "qat_train.inputs";
constexpr const char* kProgressKey = "qat_train.progress";
constexpr const char* kRunKey = "qat_train.run";
constexpr const char* kGivenKey = "qat_train.given_keys";
constexpr const char* kTrainingKey = "qat_train.default_training";
constexpr const char* kHeldOutName = "images.held_out";
constexpr const char* kDeployedPrefix = "deployed.";

// Some checkpoints leave out the clips of grids that span all of their weights.
NamedTensors with_weight_clips(NamedTensors tensors) {
  constexpr std::string_view kScale = ".weight_scale";
  for (const auto& [name, scales] : tensors) {
    if (!name.ends_with(kScale)) continue;
    tensors.try_emplace(name.substr(0, name.size() - kScale.size()) + ".weight_clip",
                        scales.new_ones(scales.sizes()));
  }
  return tensors;
}

}  // namespace

TensorFile to_tensor_file(const Checkpoint& checkpoint) {
  TensorFile file = {checkpoint.tensors, to_metadata(FileKind::kCheckpoint, checkpoint.plan.card)};
  // The header must be UTF-8, which a path need not be. A resume does not compare paths.
  file.metadata[kRecipeKey] = Json::parse(
      Json(checkpoint.plan.recipe).dump(-1, ' ', false, Json::error_handler_t::replace));
  file.metadata[kInputsKey] = Json(checkpoint.inputs).dump();
  file.metadata[kProgressKey] = Json(checkpoint.progress).dump();
  file.metadata[kRunKey] = checkpoint.run_id;
  if (checkpoint.plan.given_keys)
    file.metadata[kGivenKey] = Json(*checkpoint.plan.given_keys).dump();
  if (!checkpoint.plan.default_training.empty())
    file.metadata[kTrainingKey] = checkpoint.plan.default_training;
  return with_checksum(std::move(file));
}

Checkpoint to_checkpoint(const TensorFile& file, const std::string& source) {
  FileHeader header = parse_metadata(file.metadata, source);
  if (header.kind != FileKind::kCheckpoint) {
    throw InputError("{}: a model, not a checkpoint. Give a run's checkpoint.safetensors", source);
  }
  if (!file.metadata.contains(kChecksumKey))
    throw InputError("{}: damaged: a checkpoint must have its checksum. Copy it again", source);
  Checkpoint checkpoint = {.plan = {file.metadata.at(kRecipeKey), std::move(header.card)},
                           .inputs = Json::parse(file.metadata.at(kInputsKey)),
                           .progress = Json::parse(file.metadata.at(kProgressKey)),
                           .tensors = with_weight_clips(file.tensors)};
  checkpoint.run_id =
      file.metadata.contains(kRunKey)
          ? file.metadata.at(kRunKey)
          : Digest().add(checkpoint.plan.recipe).add(file.metadata.at(kInputsKey)).hex();
  if (file.metadata.contains(kGivenKey)) {
    checkpoint.plan.given_keys =
        Json::parse(file.metadata.at(kGivenKey)).get<std::set<std::string>>();
  }
  if (file.metadata.contains(kTrainingKey))
    checkpoint.plan.default_training = file.metadata.at(kTrainingKey);
  return checkpoint;
}

Checkpoint read_checkpoint(const std::filesystem::path& path) {
  return to_checkpoint(parse_safetensors(read_file(path), path), path);
}

NamedTensors as_tensors(const HeldOut& held_out) {
  if (held_out.empty()) return {};
  return {{kHeldOutName, at::tensor(held_out)}};
}

HeldOut held_out_of(const Checkpoint& checkpoint) {
  const auto found = checkpoint.tensors.find(kHeldOutName);
  if (found == checkpoint.tensors.end()) return {};
  const auto* hashes = found->second.const_data_ptr<int64_t>();
  return {hashes, hashes + found->second.numel()};
}

NamedTensors as_deployed(const Model& model) { return with_prefix(kDeployedPrefix, model.state()); }

Model deployed_model(const Checkpoint& checkpoint, const std::string& source, at::Device device) {
  Model model = make_model(checkpoint.plan.card, device);
  const NamedTensors copy = as_deployed(model);
  const bool has_copy = checkpoint.tensors.contains(copy.begin()->first);
  restore_tensors(has_copy ? copy : model.state(), checkpoint.tensors, source);
  return model;
}

}  // namespace qat
