#include <ATen/ops/cat.h>

#include "cmd/launch.h"
#include "core/base/error.h"
#include "core/base/files.h"
#include "core/io/safetensors.h"
#include "core/run/evaluation/saved_model.h"
#include "core/run/evaluation/validation.h"
#include "core/run/inputs/data_set.h"
#include "data/index/indexing.h"

namespace qat {
namespace {

// Or nothing, as a file from mktemp does.
bool holds_only_logits(const std::filesystem::path& path) {
  if (!std::filesystem::is_regular_file(path)) return false;
  const std::string bytes = read_file(path);
  if (!looks_like_safetensors(bytes)) return bytes.empty();
  const NamedTensors tensors = parse_safetensors(bytes, path).tensors;
  return tensors.size() == 2 && tensors.contains("logits") && tensors.contains("labels");
}

void check_logits_path(const EvalArguments& arguments, int ranks) {
  if (ranks > 1) throw InputError("--logits needs a single process. Leave out --nproc");
  if (std::filesystem::exists(arguments.logits) && !holds_only_logits(arguments.logits)) {
    throw InputError("{}: --logits would overwrite this file. Move it, or give another",
                     arguments.logits.string());
  }
  if (arguments.logits.has_parent_path()) make_folder(arguments.logits.parent_path());
}

int evaluate(const EvalArguments& arguments, const Rank& rank) {
  const bool keeps_logits = !arguments.logits.empty();
  if (keeps_logits) check_logits_path(arguments, rank.group.size());
  const Machine machine = set_up_machine({.runtime = {.precision = Precision::kFp32}}, rank.device,
                                         rank.cores, rank.group);
  const SavedModel model = load_saved_model(arguments.model, machine);
  const ImageFolder images =
      index_for(model.card, split_to_evaluate(arguments.data, arguments.labels, arguments.columns));
  const BadImages bad_images = arguments.skip_bad_images ? BadImages::kSkip : BadImages::kStop;
  const std::string left_out = account_for_left_out(images, bad_images);
  Preprocessing preprocessing = model.card.preprocessing;
  if (arguments.full_scale != 0) preprocessing.full_scale = arguments.full_scale;

  std::vector<at::Tensor> logits;
  std::vector<at::Tensor> labels;
  const auto keep = [&](const at::Tensor& batch_logits, const at::Tensor& batch_labels,
                        std::span<const PlannedImage> /*images*/) {
    if (!keeps_logits) return;
    logits.push_back(batch_logits);
    labels.push_back(batch_labels.clone());
  };
  const Score score = [&] {
    Console console(rank.group.rank() == 0);
    if (!left_out.empty()) console.say("warning: " + left_out);
    return Validation(images, preprocessing, arguments.batch_size, machine.cores, rank.group,
                      console, bad_images)
        .run(model.classifier, "validating", keep);
  }();
  if (keeps_logits) {
    write_file_atomically(
        arguments.logits,
        to_safetensors({{{"logits", at::cat(logits)}, {"labels", at::cat(labels)}}}));
  }
  if (rank.group.rank() == 0) {
    fmt::print("{}\n",
               arguments.json ? to_json(score) : fmt::format("{}: {}", model.kind, to_text(score)));
  }
  return 0;
}

}  // namespace

int run_eval(const EvalArguments& arguments) {
  return launch(arguments.launch, {}, [&](const Rank& rank) { return evaluate(arguments, rank); });
}

}  // namespace qat
