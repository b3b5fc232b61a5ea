#include "core/run/recorder.h"

#include <cmath>

#include "core/backends/backend.h"
#include "core/base/error.h"
#include "core/engine/host_memory.h"
#include "core/io/model_files.h"
#include "core/launch/activity.h"
#include "core/ptq/layer_state.h"
#include "core/recipe/recipe_file.h"

namespace qat {

Recorder::Recorder(const Run& run, Progress& progress)
    : run_(run),
      progress_(progress),
      validation_(run.inputs.validation, run.recipe.data.preprocessing,
                  run.recipe.data.eval_batch_size, run.machine.workers, run.group, run.console,
                  run.recipe.data.bad_images),
      clipping_(run.inputs.validation, run.recipe.data.preprocessing),
      compared_(compared_images(run.inputs.validation.size(),
                                std::max<int64_t>(run.recipe.runtime.report_images, 1))) {}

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
  return best == progress_.best_scores.end() || merit(score) > merit(best->second);
}

double Recorder::merit(const Score& score) const {
  return run_.recipe.training.class_weights.in_use() ? score.balanced_top1 : score.top1();
}

void Recorder::note(const Moment& moment, const char* model, const Score& score,
                    const std::vector<QuantizerFigures>& quantizers) {
  if (beats_best(model, score)) progress_.best_scores[model] = score.without_images();
  progress_.last_scores[model] = score;
  const EvalRow row = {moment, model, score, run_.model.graph().classes(), quantizers};
  log(row);
  run_.console.say(to_text(row));
}

Answers Recorder::float_answers(const Model& model, const Preprocessing& preprocessing,
                                const char* activity, const std::set<int64_t>& kept) {
  report_activity(activity);
  return collect_answers(validation_, float_classifier(model, preprocessing, *run_.machine.kernels),
                         activity, kept);
}

ScoredModel Recorder::score(const Model& model, Stage stage) {
  require_finite(model.state());
  const Preprocessing& preprocessing = run_.inputs.card.preprocessing;
  if (stage == Stage::kFloat) {
    return {.model = &model,
            .answers = float_answers(model, preprocessing, "validating float", compared_)};
  }
  report_activity("validating simulated");
  IntegerModel integers = to_integer_model(model);
  Answers answers =
      collect_answers(validation_,
                      simulated_classifier(run_.inputs.card, integers,
                                           {run_.machine.device, run_.machine.kernels.get()}),
                      "validating simulated", compared_);
  std::vector<QuantizerFigures> quantizers;
  if (run_.folder != nullptr) quantizers = clipping_.measure(model, *run_.machine.kernels);
  return {&model, std::move(integers), std::move(answers), std::move(quantizers), progress_.pins};
}

OutputFiles Recorder::outputs_of(const ScoredModel& scored, int64_t step) const {
  report_activity("writing the model");
  const ModelCard& card = run_.inputs.card;
  return scored.integers ? int8_outputs(card, *scored.model, scored.pins, *scored.integers, step)
                         : float_outputs(card, *scored.model, step);
}

int64_t Recorder::kept_step(const char* model) const {
  return (progress_.fallback_steps.contains(model) ? progress_.fallback_steps
                                                   : progress_.best_steps)
      .at(model);
}

void Recorder::keep_as_best(const ScoredModel& scored, int64_t step) {
  const Model& model = *scored.model;
  progress_.best_steps[scored.name()] = step;
  progress_.fallback_steps.erase(scored.name());
  if (!run_.recipe.training.hand_over_best) return;
  if (!best_) best_.emplace(model.graph(), model.placement(), model.device());
  best_->copy_state(model);
  has_best_ = true;
}

void Recorder::record_start(const Moment& moment, const ScoredModel& scored) {
  if (run_.folder != nullptr) run_.folder->write(outputs_of(scored, moment.step), kBestFolder);
  keep_as_best(scored, moment.step);
  note(moment, scored.name(), scored.answers.score, scored.quantizers);
  if (scored.integers) progress_.last_scores["calibrated"] = scored.answers.score.without_images();
}

std::optional<ScoredModel> Recorder::clearly_better_than(const ScoredModel& last) {
  if (!has_best_ || !best_ ||
      merit(last.answers.score) >= merit(progress_.best_scores.at(last.name()))) {
    return std::nullopt;
  }
  ScoredModel best = score(*best_, last.integers ? Stage::kQat : Stage::kFloat);
  if (!is_clearly_worse(last.answers.score, best.answers.score)) return std::nullopt;
  return best;
}

const Model* Recorder::record_epoch(const Moment& moment, const ScoredModel& last, EpochEnd end) {
  const char* name = last.name();
  const bool ends_stage = end == EpochEnd::kStage;
  std::optional<Score> unquantized;
  if (ends_stage && progress_.quantized_steps > 0) {
    const Model floats = with_usable_floats(*last.model, progress_.pins, run_.machine.device);
    unquantized =
        float_answers(floats, run_.inputs.card.preprocessing, "validating unquantized").score;
  }
  const std::optional<ScoredModel> better = ends_stage ? clearly_better_than(last) : std::nullopt;
  const ScoredModel& handed = better ? *better : last;
  const bool is_best = beats_best(name, last.answers.score);
  if (const RunFolder* folder = run_.folder) {
    const OutputFiles files = outputs_of(handed, better ? kept_step(name) : moment.step);
    folder->write(files);
    if (is_best || (better && !progress_.fallback_steps.contains(name)))
      folder->write(files, kBestFolder);
  }
  if (!handed.integers) known_.of_float = handed.answers.kept;
  known_.of_int8.clear();
  std::optional<Score> exported;
  if (progress_.calibrated && end != EpochEnd::kEpoch) exported = score_exported_file(handed);

  if (is_best) keep_as_best(last, moment.step);
  if (ends_stage) has_best_ = false;
  if (unquantized) note(moment, "unquantized", *unquantized);
  note(moment, name, last.answers.score, last.quantizers);
  progress_.losses[name].push_back(last.answers.score.loss);
  if (progress_.calibrated && progress_.quantized_steps == 0) {
    progress_.last_scores["calibrated"] = last.answers.score.without_images();
  }
  if (better) {
    progress_.passed_over[name] = last.answers.score.without_images();
    run_.console.say(fmt::format("that is clearly worse than step {}, whose model takes its place",
                                 kept_step(name)));
    note(moment, name, better->answers.score, better->quantizers);
  }
  if (exported) note(moment, "int8", *exported);
  if (ends_stage) give_back_freed_memory();
  return better ? better->model : nullptr;
}

Score Recorder::score_exported_file(const ScoredModel& scored) {
  report_activity("validating int8");
  const RunFolder* folder = run_.folder;
  const ModelCard& card = run_.inputs.card;
  const Backend& backend = backend_of(card.target);
  const std::string path =
      (folder != nullptr ? folder->path() : run_.recipe.output) / backend.model_file();
  const std::string bytes = run_.group.broadcast(folder != nullptr ? read_file(path) : "");
  const std::shared_ptr<const Runner> runner = backend.open(card, bytes, path, run_.machine.cores);
  if (const std::string note = runner->note(); !note.empty()) run_.console.say(note);
  const Answers answers =
      collect_answers(validation_, deployed_classifier(runner), "validating int8", compared_);
  known_.of_int8 = answers.kept;
  const bool must_agree = scored.integers && backend.is_exact(backend.lower(*scored.integers));
  if (const int64_t differing = count_differing(answers, scored.answers, must_agree, run_.group)) {
    throw RunError(
        "{}: in {}, its logits differ from the simulation's for {} of {} images, and on "
        "this CPU they should be equal. It is not the model that was trained, so do not deploy it. "
        "Please report this, with the output of qat-train doctor",
        path, runner->library(), differing, answers.score.images);
  }
  if (const double distance = logit_distance(answers, scored.answers, run_.group); !must_agree) {
    run_.console.say(fmt::format("in {}, the logits of {} are {:.2g}% from the simulation's",
                                 runner->library(), backend.model_file(), 100 * distance));
  }
  return answers.score;
}

void Recorder::restore(const NamedTensors& checkpoint, const std::string& source) {
  const Model& model = run_.model;
  has_best_ = run_.recipe.training.hand_over_best &&
              checkpoint.contains(kBestPrefix + model.float_state().begin()->first);
  if (!has_best_) return;
  const Model& best = best_.emplace(model.graph(), model.placement(), model.device());
  restore_tensors(
      with_prefix(kBestPrefix, progress_.calibrated ? best.state() : best.float_state()),
      checkpoint, source);
}

void Recorder::save_checkpoint(const NamedTensors& training_state) {
  report_activity("saving a checkpoint");
  NamedTensors tensors = run_.model.state();
  tensors.insert(training_state.begin(), training_state.end());
  if (has_best_ && best_) tensors.merge(with_prefix(kBestPrefix, best_->state()));
  for (auto& [name, tensor] : tensors) tensor = tensor.contiguous().cpu();
  require_finite(tensors);

  require_same_state(run_.group, tensors, progress_.steps);
  if (run_.folder == nullptr) return;
  progress_.metrics_bytes = run_.folder->metrics().sync();
  const RunIdentity& identity = run_.identity;
  tensors.insert(identity.image_stamps.begin(), identity.image_stamps.end());
  run_.folder->write_checkpoint(to_tensor_file(
      {{to_yaml(run_.recipe), run_.inputs.card, identity.given_keys, identity.default_training},
       run_.inputs.digests,
       progress_,
       tensors,
       identity.id}));
}

}  // namespace qat
