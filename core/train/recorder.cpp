#include "core/train/recorder.h"

#include <array>
#include <cmath>

#include "core/base/error.h"
#include "core/dist/activity.h"
#include "core/recipe/recipe_file.h"
#include "core/train/resume.h"

namespace qat {

Recorder::Recorder(const Run& run, Progress& progress)
    : run_(run),
      progress_(progress),
      validation_(run.inputs.validation, run.recipe.data.preprocessing,
                  run.recipe.data.eval_batch_size, run.machine.workers, run.group, run.console,
                  run.recipe.data.bad_images) {}

void Recorder::require_finite(const NamedTensors& tensors) const {
  for (const auto& [name, tensor] : tensors) {
    if (std::isfinite(tensor.sum(at::kDouble).item<double>())) continue;
    throw RunError(
        "'{}' is no longer finite after step {}. What was saved in {} is kept. Lower lr, or set "
        "training.clip_grad_norm",
        name, progress_.steps, run_.recipe.output.string());
  }
}

bool Recorder::beats_best(const char* model, const Score& score) const {
  const auto best = progress_.best_scores.find(model);
  return best == progress_.best_scores.end() || score.top1_hits > best->second.top1_hits;
}

void Recorder::note(const Moment& moment, const char* model, const Score& score) {
  if (beats_best(model, score)) progress_.best_scores[model] = score;
  progress_.last_scores[model] = score;
  const EvalRow row = {moment, model, score};
  log(row);
  run_.console.say(to_text(row));
}

void Recorder::record_float(const Moment& moment, const Model& model) {
  require_finite(model.state());
  const ModelCard& card = run_.inputs.card;
  const Score score = validation_.run(
      float_classifier(model, card.preprocessing, *run_.machine.kernels), "validating float");
  if (const RunFolder* folder = run_.folder) {
    report_activity("writing the float model");
    write_float_model(folder->path(), card, model, moment.step);
    if (beats_best("float", score)) {
      write_float_model(folder->path() / kBestFolder, card, model, moment.step);
    }
  }
  note(moment, "float", score);
}

void Recorder::record_int8(const Moment& moment, const Model& model, bool runs_exported_file) {
  require_finite(model.state());
  const ModelCard& card = run_.inputs.card;
  const IntegerModel integers = to_integer_model(model);
  const Score simulated =
      validation_.run(simulated_classifier(integers, card.preprocessing, run_.machine.device),
                      "validating simulated");
  if (const RunFolder* folder = run_.folder) {
    report_activity("writing the int8 model");
    write_int8_models(folder->path(), card, integers);
    if (beats_best("simulated", simulated)) {
      write_int8_models(folder->path() / kBestFolder, card, integers);
    }
  }
  const Score exported = runs_exported_file ? score_exported_file() : Score();
  note(moment, "simulated", simulated);
  if (runs_exported_file) note(moment, "int8", exported);
}

Score Recorder::score_exported_file() {
  const std::filesystem::path path = run_.recipe.output / kOnnxFile;
  const std::string bytes = run_.group.broadcast(run_.folder != nullptr ? read_file(path) : "");
  return validation_.run(
      onnx_classifier(std::make_shared<OnnxSession>(bytes, path.string(), run_.machine.cores)),
      "validating int8");
}

void Recorder::save_checkpoint(const NamedTensors& training_state) {
  report_activity("saving a checkpoint");
  NamedTensors tensors = run_.model.state();
  tensors.insert(training_state.begin(), training_state.end());
  for (auto& [name, tensor] : tensors) tensor = tensor.contiguous().cpu();
  require_finite(tensors);

  require_same_state(run_.group, tensors, progress_.steps);
  if (run_.folder == nullptr) return;
  progress_.metrics_bytes = run_.folder->metrics().sync();
  run_.folder->write_checkpoint(
      serialize({run_.inputs.card, to_yaml(run_.recipe), run_.inputs.digests, progress_, tensors}));
}

void Recorder::print_summary() const {
  constexpr std::array kFiles = {std::pair("float", kFloatFile), std::pair("simulated", kInt8File),
                                 std::pair("int8", kOnnxFile)};
  std::vector<SummaryRow> rows;
  for (const auto& [model, file] : kFiles) {
    const auto score = progress_.last_scores.find(model);
    if (score == progress_.last_scores.end()) continue;
    const std::filesystem::path path = run_.recipe.output / file;
    std::error_code missing;
    const uintmax_t bytes = std::filesystem::file_size(path, missing);
    rows.push_back(
        {model, score->second, missing ? "(removed)" : path.string(), missing ? 0 : bytes});
  }
  run_.console.say("");
  for (const std::string& line : summary_table(rows)) run_.console.say(line);
}

}  // namespace qat
