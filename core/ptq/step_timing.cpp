#include "core/ptq/step_timing.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/empty.h>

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
void run_steps(Stepper& stepper, const StepInput& input, int64_t untimed, int64_t steps,
               const std::function<void(bool)>& lap) {
  for (int64_t step = -untimed; step < steps; ++step) {
    report_activity("timing steps");
    stepper.launch(input, 0, requested_stop_signal());
    const std::optional<StepReport> report = stepper.take_report();
    if (report && report->request != 0) throw Stopped{report->request};
    if (report && report->diverged) throw RunError("the loss is not finite on synthetic images");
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

StepInput synthetic_input(int64_t images, int64_t image_size, int64_t classes, at::Device device,
                          uint64_t seed) {
  const at::Generator generator = at::detail::createCPUGenerator(seed);
  const auto random = [&](at::IntArrayRef shape, at::ScalarType type, int64_t end) {
    return at::empty(shape, at::dtype(type).pinned_memory(device.is_cuda()))
        .random_(end, generator);
  };
  return {random({images, image_size, image_size, 3}, at::kByte, 256),
          random({images}, at::kLong, classes), random({images}, at::kLong, int64_t{1} << 62)};
}

std::vector<double> time_phases(Stepper& stepper, const StepInput& input,
                                const OptimizerOptions& optimizer, int64_t steps) {
  // On a CPU the phases take turns, since its speed drifts. A GPU would capture anew for each turn.
  const int64_t turns = stepper.gradients().is_cpu() ? steps : 1;
  std::vector<std::vector<double>> samples(kPhaseKinds.size());
  for (int64_t turn = 0; turn < turns; ++turn) {
    std::vector<Phase> phases;
    for (const PhaseKind kind : kPhaseKinds) {
      std::vector<double>& milliseconds = samples[phases.size()];
      phases.push_back({.kind = kind, .optimizer = optimizer});
      stepper.begin_phase(rules_of(phases, phases.size() - 1));
      if (kind == PhaseKind::kQat && turn == 0) stepper.calibrate(input);
      Stopwatch watch;
      run_steps(stepper, input, turn == 0 ? warm_up_steps(stepper) : 0, steps / turns,
                [&](bool is_timed) {
                  const double seconds = watch.lap();
                  if (is_timed) milliseconds.push_back(1000 * seconds);
                });
    }
  }
  return medians(samples);
}

std::vector<double> time_parts(Stepper& stepper, const StepInput& input,
                               const OptimizerOptions& optimizer, int64_t steps) {
  stepper.begin_phase(rules_of({{.kind = PhaseKind::kQat, .optimizer = optimizer}}, 0));
  StepProfile profile(stepper.gradients().device());
  stepper.profile_with(&profile);
  std::vector<std::vector<double>> samples(kStepPartNames.size());
  run_steps(stepper, input, warm_up_steps(stepper), steps, [&](bool is_timed) {
    const StepProfile::Seconds seconds = profile.take();
    for (size_t part = 0; is_timed && part < seconds.size(); ++part) {
      samples[part].push_back(1000 * seconds.at(part));
    }
  });
  stepper.profile_with(nullptr);
  return medians(samples);
}

}  // namespace qat
