#include "core/run/forecast.h"

#include <algorithm>

#include "core/recipe/default_training.h"

namespace qat {
namespace {

// The first allocate memory, and capture a GPU's graph.
constexpr int kUntimedSteps = 2;
constexpr int kTimedSteps = 3;
// Phases differ in speed, so older steps are forgotten.
constexpr int64_t kRememberedSteps = 100;
constexpr double kWorthSayingSeconds = 30;
// In training steps of as many images.
constexpr double kForwardCost = 1.0 / 3;
constexpr double kValidationCost = 0.7;
constexpr double kClosingValidations = 4;

}  // namespace

std::string Forecast::add_step(double seconds) {
  const int64_t counted = std::clamp(++steps_ - kUntimedSteps, int64_t{1}, kRememberedSteps);
  step_seconds_ += (seconds - step_seconds_) / static_cast<double>(counted);
  if (steps_ != kUntimedSteps + kTimedSteps) return "";
  const Rest left = rest();
  if (left.seconds < kWorthSayingSeconds && !has_default_training(run_.recipe)) return "";
  return fmt::format("the remaining {} steps and their validations will take about {}", left.steps,
                     format_duration(left.seconds));
}

std::string Forecast::standing() const {
  const Rest left = rest();
  return fmt::format("{}/{}  {} left", progress_.steps, progress_.steps + left.steps,
                     format_duration(left.seconds));
}

Forecast::Rest Forecast::rest() const {
  const Recipe& recipe = run_.recipe;
  const Batching& batching = run_.batching;
  const auto in_steps = [&](int64_t images) {
    return static_cast<double>(images) / static_cast<double>(batching.images_per_step);
  };
  int64_t steps = -steps_done_in(recipe.phases[progress_.phase], progress_, batching);
  double extra = 0;
  for (const Phase& phase : std::span(recipe.phases).subspan(progress_.phase)) {
    const int64_t own = steps_of(phase, batching);
    steps += own;
    const bool gains_teacher = !progress_.calibrated && phase.kind != PhaseKind::kFloat &&
                               recipe.distillation.share > 0 && !run_.inputs.teacher;
    if (gains_teacher) extra += kForwardCost * static_cast<double>(own);
  }
  if (!progress_.calibrated && recipe.phases.back().kind != PhaseKind::kFloat) {
    extra += 2 * kForwardCost *
             in_steps(std::min(recipe.quantization.calibration_images, run_.inputs.train.size()));
  }
  const double epochs = static_cast<double>(steps) / static_cast<double>(batching.steps_per_epoch);
  extra +=
      (epochs + kClosingValidations) * kValidationCost * in_steps(run_.inputs.validation.size());
  return {steps, (static_cast<double>(steps) + extra) * step_seconds_};
}

}  // namespace qat
