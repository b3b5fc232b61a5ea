#include "core/step/step_timing.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/median.h"
#include "core/base/stopwatch.h"
#include "core/launch/activity.h"
#include "core/launch/stop_signal.h"

namespace qat {
namespace {

// Past the first use of each convolution and of each buffer, and on a GPU past the capture.
int64_t warm_up_steps(const Stepper& stepper) { return stepper.gradients().is_cpu() ? 2 : 5; }

// Calls lap(is_timed) after each step.
void run_steps(Stepper& stepper, BatchSource& source, int64_t untimed, int64_t steps,
               StepProfile* profile, const std::function<void(bool)>& lap) {
  const auto next_input = [&] {
    const StepProfile::Scope timed(profile, StepPart::kData);
    return source.next();
  };
  int64_t epoch = 0;
  int64_t left_in_sweep = 0;
  for (int64_t step = -untimed; step < steps; ++step, --left_in_sweep) {
    if (left_in_sweep == 0) {
      // The steps under way may still be reading the sweep before.
      stepper.finish();
      left_in_sweep = source.start({.epoch = epoch++, .max_batches = steps - step});
    }
    const std::optional<StepInput> input = next_input();
    if (!input) throw RunError("there are too few images to time a step");
    report_activity("timing steps");
    stepper.launch(*input, 0, requested_stop_signal());
    const std::optional<StepReport> report = stepper.take_report();
    if (report && report->request != 0) throw Stopped{report->request};
    if (report && report->diverged) throw RunError("the loss is not finite in a timed step");
    lap(step >= 0);
  }
  stepper.finish();
}

std::vector<double> medians(const std::vector<std::vector<double>>& samples) {
  std::vector<double> middles(samples.size());
  std::ranges::transform(samples, middles.begin(), median);
  return middles;
}

}  // namespace

std::vector<double> time_phases(Stepper& stepper, BatchSource& source,
                                const OptimizerOptions& optimizer, int64_t steps,
                                const std::function<void()>& calibrate) {
  // On a CPU the phases take turns, since its speed drifts. A GPU would capture anew for each turn.
  const int64_t turns = stepper.gradients().is_cpu() ? steps : 1;
  std::vector<std::vector<double>> samples(kPhaseKinds.size());
  for (int64_t turn = 0; turn < turns; ++turn) {
    for (size_t phase = 0; phase < kPhaseKinds.size(); ++phase) {
      std::vector<double>& milliseconds = samples[phase];
      stepper.begin_phase(usual_rules(kPhaseKinds.at(phase), optimizer));
      if (kPhaseKinds.at(phase) == PhaseKind::kQat && turn == 0) {
        calibrate();
        stepper.begin_qat();
      }
      Stopwatch watch;
      run_steps(stepper, source, turn == 0 ? warm_up_steps(stepper) : 0, steps / turns, nullptr,
                [&](bool is_timed) {
                  const double seconds = watch.lap();
                  if (is_timed) milliseconds.push_back(1000 * seconds);
                });
    }
  }
  return medians(samples);
}

std::vector<double> time_parts(Stepper& stepper, BatchSource& source,
                               const OptimizerOptions& optimizer, int64_t steps) {
  stepper.begin_phase(usual_rules(PhaseKind::kQat, optimizer));
  StepProfile profile(stepper.gradients().device());
  stepper.profile_with(&profile);
  std::vector<std::vector<double>> samples(kStepPartNames.size());
  run_steps(stepper, source, warm_up_steps(stepper), steps, &profile, [&](bool is_timed) {
    const StepProfile::Seconds seconds = profile.take();
    for (size_t part = 0; is_timed && part < seconds.size(); ++part) {
      samples[part].push_back(1000 * seconds.at(part));
    }
  });
  stepper.profile_with(nullptr);
  return medians(samples);
}

double time_fed_steps(Stepper& stepper, BatchSource& source, const OptimizerOptions& optimizer,
                      int64_t steps) {
  stepper.begin_phase(usual_rules(PhaseKind::kQat, optimizer));
  Stopwatch watch;
  double seconds = 0;
  // The first steps live on the batches that were made ahead.
  run_steps(stepper, source, 2 * warm_up_steps(stepper), steps, nullptr, [&](bool is_timed) {
    const double lap = watch.lap();
    if (is_timed) seconds += lap;
  });
  return 1000 * seconds / static_cast<double>(steps);
}

}  // namespace qat
