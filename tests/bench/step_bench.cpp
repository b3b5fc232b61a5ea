// Times whole steps, with nothing but libtorch.
//   step-bench phases MODEL BATCH   as JSON, a GPU's bf16 step in each phase
//   step-bench methods cpu|cuda     as Markdown, MobileNetV2's qat step with each target and method

#include <ATen/Parallel.h>
#include <fmt/ranges.h>

#include <deque>

#include "core/base/error.h"
#include "core/base/median.h"
#include "core/base/stopwatch.h"
#include "core/engine/cuda.h"
#include "tests/support/program.h"
#include "tests/support/small_run.h"

namespace qat::testing {
namespace {

const at::Device kGpu(at::kCUDA, 0);
constexpr int kRounds = 5;

void time_each_phase(const std::string& model, int64_t batch_size) {
  prepare_device(kGpu, {});
  SingleProcess alone;
  SmallRun run(build_model(model, {}), alone, {.type = ElementType::kBFloat16, .cuda_graph = true},
               kGpu);
  RepeatedBatch source(synthetic_input(batch_size, square(224), 1000, kGpu), kGpu);
  const std::vector<double> milliseconds =
      time_phases(run.stepper, source, {}, 30, [&] { run.calibrate(source); });
  fmt::print("{{\"step_ms\": [{:.3f}], \"peak_mb\": {}}}\n", fmt::join(milliseconds, ", "),
             cuda::peak_memory_bytes(kGpu) / 1000000);
}

// The default comes first.
std::vector<std::pair<std::string, QuantizationOptions>> methods() {
  std::vector<std::pair<std::string, QuantizationOptions>> named;
  for (const char* target : {"onnxruntime", "x86", "qnnpack", "tensorrt", "openvino", "snpe",
                             "vitis", "tidl", "tengine", "ppl_cuda", "academic", "custom"}) {
    named.emplace_back(target, QuantizationOptions{.target = target});
  }
  const QuantizerOptions lsq = {.quantizer = "lsq"};
  named.emplace_back("lsq", QuantizationOptions{.weights = lsq, .activations = lsq});
  named.emplace_back("percentile", QuantizationOptions{.activations = {.observer = "percentile"}});
  return named;
}

double step_ms(SmallRun& run, const StepInput& input, int steps) {
  const Stopwatch watch;
  for (int step = 0; step < steps; ++step) {
    if (!run.step(input, 1e-6).accepted) throw RunError("a step was not finite");
  }
  return 1000 * watch.seconds() / steps;
}

// They take turns, since a machine's speed drifts.
void time_each_method(at::Device device) {
  const bool on_gpu = device.is_cuda();
  prepare_device(device, {.threads = at::get_num_threads()});
  const StepInput input = synthetic_input(on_gpu ? 128 : 32, square(224), 1000, device);
  const int steps = on_gpu ? 5 : 1;
  const auto named = methods();
  SingleProcess alone;
  std::deque<SmallRun> runs;
  for (const auto& [name, quantization] : named) {
    const StepOptions options = {.quantization = quantization,
                                 .type = on_gpu ? ElementType::kBFloat16 : ElementType::kFloat32,
                                 .cuda_graph = on_gpu};
    runs.emplace_back(build_model("mobilenet_v2", {}), alone, options, device)
        .begin(PhaseKind::kQat, input);
    if (on_gpu) step_ms(runs.back(), input, steps);
  }
  std::vector<std::vector<double>> samples(runs.size());
  for (int round = 0; round < kRounds; ++round) {
    for (size_t i = 0; i < runs.size(); ++i) samples[i].push_back(step_ms(runs[i], input, steps));
  }
  fmt::print("| | Milliseconds | Over the default |\n|---|--:|--:|\n");
  for (size_t i = 0; i < runs.size(); ++i) {
    fmt::print("| `{}` | {:.1f} | {:.2f} |\n", named[i].first, median(samples[i]),
               median(samples[i]) / median(samples[0]));
  }
}

void run(const std::vector<std::string>& arguments) {
  if (arguments.size() == 3 && arguments[0] == "phases") {
    time_each_phase(arguments[1], std::stoll(arguments[2]));
  } else if (arguments.size() == 2 && arguments[0] == "methods") {
    time_each_method(arguments[1] == "cuda" ? kGpu : at::Device(at::kCPU));
  } else {
    throw InputError("usage: step-bench phases MODEL BATCH | step-bench methods cpu|cuda");
  }
}

}  // namespace
}  // namespace qat::testing

int main(int argc, char** argv) { return qat::testing::run_program(argc, argv, qat::testing::run); }
