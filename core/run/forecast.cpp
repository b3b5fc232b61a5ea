#include "core/run/forecast.h"

#include "core/recipe/default_training.h"

namespace qat {
namespace {

// The first allocate memory, and capture a GPU's graph.
constexpr int kUntimedSteps = 2;
constexpr int kTimedSteps = 3;
constexpr double kWorthSayingSeconds = 30;
// In training steps of as many images.
constexpr double kForwardCost = 1.0 / 3;
constexpr double kValidationCost = 0.7;
constexpr double kClosingValidations = 4;

}  // namespace

std::string Forecast::add_step(double seconds, const Run& run, const Progress& progress) {
  if (++steps_ > kUntimedSteps) seconds_ += seconds;
  if (steps_ != kUntimedSteps + kTimedSteps) return "";
  const Recipe& recipe = run.recipe;
  const Batching& batching = run.batching;
  const auto in_steps = [&](int64_t images) {
    return static_cast<double>(images) / static_cast<double>(batching.images_per_step);
  };
  const Phase& current = recipe.phases[progress.phase];
  int64_t steps = current.steps > 0 ? -progress.steps_in_phase
                                    : -progress.epochs_in_phase * batching.steps_per_epoch -
                                          progress.images_in_epoch / batching.images_per_step;
  double extra = 0;
  for (const Phase& phase : std::span(recipe.phases).subspan(progress.phase)) {
    const int64_t own = phase.steps + phase.epochs * batching.steps_per_epoch;
    steps += own;
    const bool gains_teacher = !progress.calibrated && phase.kind != PhaseKind::kFloat &&
                               recipe.distillation.share > 0 && !run.inputs.teacher;
    if (gains_teacher) extra += kForwardCost * static_cast<double>(own);
  }
  if (!progress.calibrated && recipe.phases.back().kind != PhaseKind::kFloat) {
    extra += 2 * kForwardCost *
             in_steps(std::min(recipe.quantization.calibration_images, run.inputs.train.size()));
  }
  const double epochs = static_cast<double>(steps) / static_cast<double>(batching.steps_per_epoch);
  extra +=
      (epochs + kClosingValidations) * kValidationCost * in_steps(run.inputs.validation.size());
  const double left = (static_cast<double>(steps) + extra) * seconds_ / kTimedSteps;
  if (left < kWorthSayingSeconds && !has_default_training(recipe)) return "";
  return fmt::format("the remaining {} steps and their validations will take about {}", steps,
                     format_duration(left));
}

}  // namespace qat
