#include "core/train/step_timing.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/empty.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/base/stopwatch.h"
#include "core/dist/activity.h"
#include "core/dist/stop_signal.h"

namespace qat {
namespace {

// Past the first use of each convolution and of each buffer, and on a GPU past the capture.
int64_t warm_up_steps(const Stepper& stepper) { return stepper.gradients().is_cpu() ? 2 : 5; }

// Calls lap(is_timed) after each step.
void run_steps(Stepper& stepper, const StepInput& input, int64_t steps,
               const std::function<void(bool)>& lap) {
  for (int64_t step = -warm_up_steps(stepper); step < steps; ++step) {
    report_activity("timing steps");
    stepper.launch(input, 0, requested_stop_signal());
    const std::optional<StepReport> report = stepper.take_report();
    if (report && report->request != 0) throw Stopped{report->request};
    if (report && report->diverged) throw RunError("the loss is not finite on synthetic images");
    lap(step >= 0);
  }
  stepper.finish();
}

double time_phase(Stepper& stepper, const StepInput& input, int64_t steps) {
  std::vector<double> milliseconds;
  Stopwatch watch;
  run_steps(stepper, input, steps, [&](bool is_timed) {
    const double seconds = watch.lap();
    if (is_timed) milliseconds.push_back(1000 * seconds);
  });
  return median(milliseconds);
}

}  // namespace

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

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
  std::vector<Phase> phases;
  std::vector<double> milliseconds;
  for (const PhaseKind kind : kPhaseKinds) {
    phases.push_back({.kind = kind, .optimizer = optimizer});
    stepper.begin_phase(rules_of(phases, phases.size() - 1));
    if (kind == PhaseKind::kQat) stepper.calibrate(input);
    milliseconds.push_back(time_phase(stepper, input, steps));
  }
  return milliseconds;
}

std::vector<double> time_parts(Stepper& stepper, const StepInput& input,
                               const OptimizerOptions& optimizer, int64_t steps) {
  stepper.begin_phase(rules_of({{.kind = PhaseKind::kQat, .optimizer = optimizer}}, 0));
  StepProfile profile(stepper.gradients().device());
  stepper.profile_with(&profile);
  std::vector<std::vector<double>> samples(kStepPartNames.size());
  run_steps(stepper, input, steps, [&](bool is_timed) {
    const StepProfile::Seconds seconds = profile.take();
    for (size_t part = 0; is_timed && part < seconds.size(); ++part) {
      samples[part].push_back(1000 * seconds.at(part));
    }
  });
  stepper.profile_with(nullptr);
  std::vector<double> milliseconds(samples.size());
  std::ranges::transform(samples, milliseconds.begin(), median);
  return milliseconds;
}

}  // namespace qat
