#include <ATen/ops/cat.h>

#include "cmd/launch.h"
#include "core/base/error.h"
#include "core/base/files.h"
#include "core/io/safetensors.h"
#include "core/run/evaluation/saved_model.h"
#include "core/run/evaluation/validation.h"
#include "core/run/inputs/data_set.h"
#include "core/run/storage/run_folder.h"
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

// Another tool's file names no classes. Those of the data stand in, in the order that tools give.
ClassNames classes_for(const SavedModel& model, const EvalArguments& arguments,
                       const Split& split) {
  const Split train = training_split(arguments.data, {});
  const bool has_training =
      split.images != arguments.data && split.labels.empty() && is_present(train);
  ClassNames names = index_split(has_training ? train : split).class_names();
  // A label file's numbers are the outputs' own.
  if (names.back() == std::to_string(names.size() - 1) && names.front() == "0") {
    while (std::ssize(names) < model.outputs) names.push_back(std::to_string(names.size()));
  }
  if (std::ssize(names) == model.outputs) return names;
  throw InputError(
      "{}: it has {} outputs, and {} has {} classes. List the class of each output in a file, and "
      "give --set data.classes=FILE",
      arguments.model.string(), model.outputs, arguments.data.string(), names.size());
}

// A run that held out some of these very images was trained on the rest.
std::string warning_of_training_images(const std::filesystem::path& model,
                                       const ImageFolder& images) {
  const std::filesystem::path list = model.parent_path() / kHeldOutFile;
  if (!std::filesystem::is_regular_file(list)) return "";
  const std::string held = read_file(list);
  const std::string_view first = std::string_view(held).substr(0, held.find('\n', held.find('/')));
  if (images.size() <= std::ranges::count(held, '\n')) return "";
  for (int64_t index = 0; index < images.size(); ++index) {
    if (first.find(std::filesystem::absolute(images.path(index)).native()) == first.npos) continue;
    return fmt::format(
        "this model was trained on most of these images. To score only the others, give --data {}",
        list.string());
  }
  return "";
}

void print_score(const SavedModel& model, const Score& score) {
  fmt::print("{}: {}\n\n", model.kind, to_text(score));
  for (const std::string& line : class_table(score, model.card.class_names, SIZE_MAX))
    fmt::print("{}\n", line);
}

int evaluate(const EvalArguments& arguments, const Rank& rank) {
  const bool keeps_logits = !arguments.logits.empty();
  if (keeps_logits) check_logits_path(arguments, rank.group.size());
  const Machine machine = machine_for_scoring(rank.device, rank.cores, &rank.group);
  SavedModel model = load_saved_model(arguments.model, arguments.overrides, machine);
  const Split split = split_to_evaluate(arguments.data, arguments.labels, arguments.columns);
  if (model.card.class_names.empty()) model.card.class_names = classes_for(model, arguments, split);
  const ImageFolder images = index_for(model.card, split);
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
    for (const std::string& warning :
         {left_out, warning_of_training_images(arguments.model, images)}) {
      if (!warning.empty()) console.say("warning: " + warning);
    }
    if (!model.note.empty()) console.say(model.note);
    Validation validation(images, preprocessing, arguments.batch_size, machine.cores, rank.group,
                          console, bad_images);
    validation.keep_no_batches();
    return validation.run(model.classifier, "validating", keep);
  }();
  if (keeps_logits) {
    write_file_atomically(
        arguments.logits,
        to_safetensors({{{"logits", at::cat(logits)}, {"labels", at::cat(labels)}}}));
  }
  if (rank.group.rank() != 0) return 0;
  arguments.json ? fmt::print("{}\n", to_json(score, model.card.class_names))
                 : print_score(model, score);
  return 0;
}

}  // namespace

int run_eval(const EvalArguments& arguments) {
  return launch(arguments.launch, {}, [&](const Rank& rank) { return evaluate(arguments, rank); });
}

}  // namespace qat
