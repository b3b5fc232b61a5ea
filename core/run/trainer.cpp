#include "core/run/trainer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/error.h"
#include "core/io/model_files.h"
#include "core/launch/activity.h"
#include "core/launch/stop_signal.h"
#include "core/run/inputs/class_weights.h"
#include "core/run/inputs/weights_defaults.h"
#include "core/run/schedule.h"

namespace qat {
namespace {

// A step carries the highest request of any rank to all of them. Above this one, a request is to
// save and then stop, on the signal request - kSaveRequest.
constexpr int kSaveRequest = 1;

struct Replanned {
  Placement placement;
};

StepOptions step_options(const Run& run) {
  StepOptions options = qat::step_options(run.recipe, run.machine);
  options.accumulation = run.batching.passes;
  options.loss.class_weights = class_weights_of(run.recipe, run.inputs.train);
  return options;
}

}  // namespace

Trainer::Trainer(const Run& run)
    : run_(run),
      batching_(run.batching),
      stepper_(run.model, *run.machine.kernels, run.group, step_options(run)),
      deployed_(run.model, run.recipe.training, *run.machine.kernels),
      distillation_(run, stepper_),
      source_(training_source(run.recipe, run.inputs.train, run.machine, run.group,
                              batching_.images_per_rank)),
      skipped_("training", run.inputs.train),
      recorder_(run, progress_),
      post_training_(run, progress_, stepper_.options(), *source_, [this] { save_if_due(); }),
      budget_(run, progress_.widths, post_training_),
      forecast_(run, progress_) {
  progress_.images_per_step = batching_.images_per_step;
}

void Trainer::restore(const Checkpoint& checkpoint, bool was_reopened) {
  const std::string source = run_.recipe.output / kCheckpointFile;
  NamedTensors tensors = checkpoint.tensors;
  // A run that was not in fp16 until now has no loss scale to go on with.
  tensors.merge(stepper_.optimizer().loss_scaling_state());
  if (was_reopened) {
    tensors.merge(run_.model.state());
    tensors.merge(resumable_state());
  }
  restore_tensors(run_.model.state(), tensors, source);
  restore_tensors(resumable_state(), tensors, source);
  restore_tensors(stepper_.optimizer().loss_scaling_state(), tensors, source);
  if (checkpoint.progress.calibrated) distillation_.restore(tensors, source);
  progress_ = checkpoint.progress;
  steps_reported_ = progress_.steps;
  recorder_.restore(tensors, source);
  post_training_.restore(tensors, source);
  if (was_reopened) save();
}

std::optional<Placement> Trainer::train() {
  try {
    if (progress_.steps == 0 && progress_.last_scores.empty()) score_start();
    while (progress_.phase < std::ssize(run_.recipe.phases)) train_phase();
  } catch (const Stopped& stopped) {
    save();
    run_.console.say(fmt::format("stopped by {} after step {}; the same command resumes",
                                 signal_name(stopped.signal), progress_.steps));
    throw;
  } catch (const Replanned& replanned) {
    save();
    return replanned.placement;
  }
  return std::nullopt;
}

void Trainer::score_start() {
  const auto& teacher = run_.inputs.teacher;
  if (const auto& options = run_.recipe.distillation.teacher;
      options && teacher && teacher->needs_proof) {
    require_above_chance(recorder_.float_answers(distillation_.teacher(), teacher->preprocessing,
                                                 "validating the teacher"),
                         *options, "distillation.teacher");
  }
  const std::optional<StartingWeights>& start = run_.inputs.start;
  const bool trains_float = phase().kind == PhaseKind::kFloat;
  const bool guesses = !start || (start->head.new_outputs() > 0 && !run_.recipe.training.fit_head);
  if (trains_float && guesses) return;
  const ScoredModel scored = recorder_.score(run_.model, Stage::kFloat);
  if (start && start->head.needs_proof)
    require_above_chance(scored.answers, run_.recipe.model, "model");
  const Moment before = {name_of(phase().kind), 0, 0};
  if (trains_float) {
    recorder_.record_start(before, scored);
  } else {
    recorder_.record_epoch(before, scored, EpochEnd::kStage);
  }
}

void Trainer::require_above_chance(const Answers& answers, const ModelOptions& model,
                                   const char* section) const {
  if (!is_near_chance(answers.score, run_.model.graph().classes())) return;
  throw InputError(
      "{0}: its head scores {1:.1f}% on {2} validation images, which is near chance, so training "
      "did not begin. Likely causes: its classes are in another order (list them in data.classes); "
      "it expects another data.mean, data.std, data.channels, data.image_size or {3}.stem; or it "
      "is for other "
      "classes ({4}). To take it as it is, set {3}.head: keep",
      weights_source(model).string(), answers.score.top1(), answers.score.images, section,
      &model == &run_.recipe.model
          ? "set model.head: new, and begin with a float phase or list none"
          : "use another teacher");
}

void Trainer::train_phase() {
  const int64_t index = progress_.phase;
  if (progress_.steps_in_phase + progress_.epochs_in_phase == 0 && phase().starts_optimizer)
    stepper_.optimizer().reset();
  if (progress_.steps == 0) deployed_.restart_average();
  if (rules().mode.quantize && !progress_.calibrated) begin_qat();
  stepper_.begin_phase(rules());
  stepper_.seek(progress_.quantized_steps, quantized_steps());
  while (progress_.phase == index) {
    if (phase().kind != PhaseKind::kPtq) train_epoch();
    finish_epoch();
  }
}

void Trainer::follow_budget() {
  std::optional<Placement> placement = budget_.choose();
  if (placement) throw Replanned{std::move(*placement)};
}

// The passes work on a copy, so a checkpoint from within them holds the model that they began with.
void Trainer::begin_qat() {
  deployed_.adopt_average();
  distillation_.begin_qat();
  follow_budget();
  const Model model = run_.model.copy_on(run_.model.device());
  PassContext context = budget_.context_for(model);
  const PassOutcome outcome = run_passes(context);
  if (!budget_.accepts(context)) {
    post_training_.forget();
    follow_budget();
  }
  // A ptq phase scores the calibrated model itself.
  if (phase().kind != PhaseKind::kPtq && !progress_.best_scores.contains("simulated")) {
    ScoredModel scored = recorder_.score(model, Stage::kQat);
    scored.pins = outcome.pins;
    recorder_.record_start({name_of(phase().kind), progress_.epochs, progress_.steps}, scored);
  }
  // Ranges that suit the running statistics need not suit those of a batch.
  context.batch_statistics = rules().mode.batch_statistics;
  if (context.batch_statistics && !outcome.pins.activations) passes::recalibrate(context);
  run_.model.copy_state(model);
  post_training_.forget();
  stepper_.begin_qat();
  if (outcome.rescaled) stepper_.optimizer().reset();
  deployed_.restart_average();  // The passes may have moved the weights.
  progress_.calibrated = true;
  progress_.pins = outcome.pins;
  progress_.loss = {};
}

void Trainer::train_epoch() {
  const int64_t steps = start_rest_of_epoch();
  if (steps == 0) return;
  const int64_t last_step = progress_.steps + steps;
  const std::string label = fmt::format("{} epoch {}", moment().phase, moment().epoch);
  StepMeter meter(steps, batching_.images_per_step);
  while (true) {
    Stopwatch watch;
    report_activity("reading training images");
    const std::optional<StepInput> batch = source_->next();
    if (!batch) return;
    const double data_s = watch.lap();

    report_activity("training");
    const double rate = next_learning_rate();
    stepper_.launch(*batch, rate, own_request());
    ++progress_.steps;
    ++progress_.steps_in_phase;
    if (progress_.calibrated) ++progress_.quantized_steps;
    deployed_.note_step(progress_.calibrated ? progress_.quantized_steps : progress_.steps);
    progress_.images_in_epoch += batching_.images_per_step;
    int request = account_for(stepper_.take_report(), meter);
    const bool ends_epoch = progress_.steps == last_step;
    if (request != 0 || ends_epoch) {
      request = std::max(request, account_for(stepper_.finish(), meter));
    }
    const double step_s = watch.lap();
    meter.add_step(data_s, step_s);
    if (const std::string line = forecast_.add_step(data_s + step_s); !line.empty())
      run_.console.say(line);

    const bool stops = request > kSaveRequest;
    if (ends_epoch || stops || progress_.steps % run_.recipe.runtime.log_every_steps == 0) {
      log_steps(meter, rate);
    }
    run_.console.show_bar(meter.bar(label));
    if (stops) throw Stopped{request - kSaveRequest};
    if (request == kSaveRequest) save();
  }
}

int Trainer::account_for(const std::optional<StepReport>& report, StepMeter& meter) {
  if (!report) return 0;
  ++steps_reported_;
  if (report->diverged) {
    throw RunError(
        "the {} is not finite at step {}, in phase {}. Any earlier checkpoint in {} is kept. "
        "Lower lr, or set training.clip_grad_norm",
        std::isfinite(report->loss) ? "gradient or a statistic" : "loss", steps_reported_,
        moment().phase, run_.recipe.output.string());
  }
  progress_.loss.add(report->loss, run_.model.graph().classes());
  require_sane_loss(false);
  meter.add_report(report->loss, report->gradient_norm);
  return report->request;
}

void Trainer::require_sane_loss(bool at_end_of_phase) const {
  if (!progress_.loss.has_blown_up(at_end_of_phase)) return;
  throw RunError(
      "the loss has blown up, from {:.3g} or less to {:.3g} at step {}, in phase {}. Any earlier "
      "checkpoint in {} is kept. Lower lr, or set training.clip_grad_norm",
      progress_.loss.start, progress_.loss.recent, steps_reported_, moment().phase,
      run_.recipe.output.string());
}

void Trainer::log_steps(StepMeter& meter, double rate) {
  if (const std::optional<TrainRow> row = meter.take_row(moment(), rate)) {
    recorder_.log(*row);
    run_.console.say_progress(fmt::format("{}  {}", to_text(*row), forecast_.standing()));
  }
  if (const std::optional<double> share = meter.starved_share(); share && !warned_of_data_) {
    warned_of_data_ = true;
    run_.console.say(fmt::format(
        "warning: steps spend {:.0f}% of their time waiting for images. Give each rank more cores "
        "or data.workers (now {}), set data.cache_mb, or move the images to a faster disk",
        100 * *share, run_.machine.workers));
  }
}

void Trainer::finish_epoch() {
  stepper_.release_graph();
  const bool is_over = phase().steps > 0 ? progress_.steps_in_phase >= phase().steps
                                         : progress_.epochs_in_phase + 1 >= phase().epochs;
  skipped_.report(source_->take_skipped(), run_.group, run_.console);
  require_sane_loss(is_over);
  const Model& model = deployed_.refresh(rules(), [&](const Model& copy) {
    return post_training_.context_for(copy, run_.recipe.training.reestimate_bn_batches);
  });
  const ScoredModel scored =
      recorder_.score(model, progress_.calibrated ? Stage::kQat : Stage::kFloat);
  const int64_t stale =
      recorder_.beats_best(scored.name(), scored.answers.score) ? 0 : progress_.stale_epochs + 1;
  const int64_t patience = run_.recipe.training.patience;
  const bool ends_phase = is_over || (patience > 0 && stale >= patience);
  require_sane_loss(ends_phase);
  const bool ends_run = ends_phase && progress_.phase + 1 == std::ssize(run_.recipe.phases);
  EpochEnd end = ends_phase ? EpochEnd::kPhase : EpochEnd::kEpoch;
  if (ends_run || (ends_phase && phase().kind == PhaseKind::kFloat)) end = EpochEnd::kStage;
  const Model* best = recorder_.record_epoch(moment(), scored, end);
  progress_.stale_epochs = stale;
  if (ends_phase && !is_over) {
    run_.console.say(
        fmt::format("the {} phase ends early: training.patience is {}, and so many epochs brought "
                    "no better score",
                    moment().phase, patience));
  }
  if (best != nullptr && !ends_run) {
    run_.model.copy_state(*best);
    deployed_.restart_average();
  }
  ++progress_.epochs;
  ++progress_.epochs_in_phase;
  progress_.images_in_epoch = 0;
  if (ends_phase) {
    ++progress_.phase;
    progress_.epochs_in_phase = 0;
    progress_.steps_in_phase = 0;
    progress_.stale_epochs = 0;
  }
  save(best != nullptr ? as_deployed(*best) : deployed_.copy_state());
}

NamedTensors Trainer::resumable_state() const {
  NamedTensors state = stepper_.state();
  state.merge(deployed_.average_state());
  return state;
}

int64_t Trainer::quantized_steps() const {
  int64_t steps = 0;
  for (const Phase& each : run_.recipe.phases) {
    if (each.kind != PhaseKind::kFloat) steps += steps_of(each, batching_);
  }
  return steps;
}

void Trainer::save_if_due() {
  if (!run_.group.broadcast(own_request() == kSaveRequest ? "due" : "").empty()) save();
}

void Trainer::save(NamedTensors state) {
  skipped_.report(source_->take_skipped(), run_.group, run_.console);
  state.merge(resumable_state());
  state.merge(post_training_.state());
  state.insert(distillation_.state().begin(), distillation_.state().end());
  state.merge(stepper_.optimizer().loss_scaling_state());
  recorder_.save_checkpoint(state);
  since_checkpoint_.lap();
}

const Phase& Trainer::phase() const { return run_.recipe.phases[progress_.phase]; }

PhaseRules Trainer::rules() const {
  PhaseRules rules = rules_of(run_.recipe.phases, progress_.phase, run_.recipe.training.freeze_bn);
  rules.pins = progress_.pins;
  return rules;
}

Moment Trainer::moment() const {
  return {name_of(phase().kind), progress_.epochs + 1, progress_.steps};
}

int64_t Trainer::start_rest_of_epoch() {
  Sweep sweep = {.epoch = progress_.epochs,
                 .images_per_epoch = images_per_epoch(run_.recipe, run_.inputs.train),
                 .first_position = progress_.images_in_epoch};
  if (phase().steps > 0) {
    sweep.max_batches = phase().steps - progress_.steps_in_phase;
    if (sweep.max_batches == 0) return 0;
  }
  return source_->start(sweep);
}

double Trainer::next_learning_rate() const {
  const int64_t steps = steps_done_in(phase(), progress_, batching_);
  return learning_rate(run_.recipe.phases, progress_.phase,
                       static_cast<double>(steps) / static_cast<double>(batching_.steps_per_epoch),
                       batching_.steps_per_epoch);
}

int Trainer::own_request() const {
  if (const int signal = requested_stop_signal(); signal != 0) return kSaveRequest + signal;
  const bool due = since_checkpoint_.seconds() >= run_.recipe.runtime.checkpoint_every_s;
  return due && run_.group.rank() == 0 ? kSaveRequest : 0;
}

}  // namespace qat
