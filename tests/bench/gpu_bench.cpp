// Our side of gpu_vs_pytorch.py. Prints one JSON object.
//   gpu-bench steps MODEL BATCH    milliseconds of a bf16 step, for each phase
//   gpu-bench kernels              each fused kernel's share of the bandwidth of a copy

#include <ATen/ops/randn.h>
#include <fmt/ranges.h>

#include "core/base/error.h"
#include "core/base/stopwatch.h"
#include "core/engine/check_scene.h"
#include "core/engine/cuda.h"
#include "tests/support/small_run.h"

namespace qat::testing {
namespace {

const at::Device kGpu(at::kCUDA, 0);
constexpr int kRepeats = 20;
constexpr int32_t kImages = 256;

void time_steps(const std::string& model, int64_t batch_size) {
  SingleProcess alone;
  SmallRun run(build_model(model, {}), alone, {.type = ElementType::kBFloat16, .cuda_graph = true},
               kGpu);
  const std::vector<double> milliseconds =
      time_phases(run.stepper, synthetic_input(batch_size, 224, 1000, kGpu), {}, 30);
  fmt::print("{{\"step_ms\": [{:.3f}], \"peak_mb\": {}}}\n", fmt::join(milliseconds, ", "),
             cuda::peak_memory_bytes(kGpu) / 1000000);
}

double seconds_of(const std::function<void()>& work, const at::Tensor& any) {
  const auto repeated = [&] {
    for (int i = 0; i < kRepeats; ++i) work();
    static_cast<void>(any[0][0].item());
  };
  repeated();
  const Stopwatch watch;
  repeated();
  return watch.seconds() / kRepeats;
}

std::string time_kernels(Kernels& kernels, int32_t side, int32_t channels) {
  const int64_t rows = int64_t{kImages} * side * side;
  const auto random = [&] {
    return at::randn({rows, channels}, at::dtype(at::kBFloat16).device(kGpu));
  };
  const at::Tensor convolution = random();
  const at::Tensor residual = random();
  const at::Tensor first = random();
  const at::Tensor second = random();
  CheckScene scene({channels, 1}, ElementType::kBFloat16, kGpu);
  Epilogue plain = scene.make_epilogue(true, false, Activation::kRelu6);
  Epilogue adding = scene.make_epilogue(true, true, Activation::kRelu);
  plain.rows = adding.rows = rows;
  plain.convolution = adding.convolution = convolution.data_ptr();
  adding.residual = residual.data_ptr();
  const LiveNorm norm = {1e-5F, rows, 0};
  const OutputGradient one = {first.data_ptr()};
  const OutputGradient two = {first.data_ptr(), second.data_ptr()};

  const double seconds_per_tensor = seconds_of([&] { first.copy_(second); }, first) / 2;
  std::vector<std::string> fields = {fmt::format(
      "\"copy GB/s\": {:.0f}", static_cast<double>(first.nbytes()) / seconds_per_tensor / 1e9)};
  const auto measure = [&](const char* name, double tensors_moved,
                           const std::function<void()>& work) {
    fields.push_back(
        fmt::format("\"{} %\": {:.0f}", name,
                    100 * tensors_moved * seconds_per_tensor / seconds_of(work, first)));
  };
  measure("statistics", 1, [&] { kernels.normalize(plain, norm, {}); });
  measure("forward", 2, [&] { kernels.forward(plain, first.data_ptr()); });
  measure("forward, residual", 3, [&] { kernels.forward(adding, first.data_ptr()); });
  measure("backward", 5, [&] { kernels.backward(plain, one, &norm, {}); });
  measure("backward, residual", 8, [&] { kernels.backward(adding, two, &norm, {}); });
  measure("frozen backward", 3, [&] { kernels.backward(plain, one, nullptr, {}); });
  measure("frozen backward, residual", 6, [&] { kernels.backward(adding, two, nullptr, {}); });

  // Any tensor will do for an operand, since the time does not depend on the values.
  WindowKernels& windows = *kernels.windows();
  void* input = second.data_ptr();
  void* output = first.data_ptr();
  void* weights = convolution.data_ptr();
  const at::Tensor small = first.new_empty({channels, 9});
  WindowShape shape = {ElementType::kBFloat16, kImages, side, side, channels, 1};
  const auto depthwise = [&] { windows.depthwise(shape, input, weights, output); };
  const auto depthwise_backward = [&] {
    windows.depthwise_backward(shape, input, weights, residual.data_ptr(), output,
                               small.data_ptr());
  };
  measure("depthwise", 2, depthwise);
  measure("depthwise backward", 3, depthwise_backward);
  shape.stride = 2;
  measure("depthwise, stride 2", 1.25, depthwise);
  measure("depthwise backward, stride 2", 2.25, depthwise_backward);
  auto* positions = static_cast<uint8_t*>(residual.data_ptr());
  measure("max pool", 1.375, [&] { windows.max_pool(shape, input, output, positions); });
  measure("max pool backward", 1.375,
          [&] { windows.max_pool_backward(shape, input, positions, output); });
  return fmt::format("{{{}}}", fmt::join(fields, ", "));
}

// Layers of MobileNetV2 and ResNet-50 at batch 256, all larger than an H100's L2 cache.
void time_all_kernels() {
  const std::unique_ptr<Kernels> kernels = make_fused_kernels(kGpu);
  std::vector<std::string> fields;
  for (const auto& [side, channels] : {std::pair(112, 96), {56, 144}, {56, 256}, {14, 1024}}) {
    fields.push_back(fmt::format("\"{0}x{0}x{1}\": {2}", side, channels,
                                 time_kernels(*kernels, side, channels)));
  }
  fmt::print("{{{}}}\n", fmt::join(fields, ", "));
}

void run(const std::vector<std::string>& arguments) {
  prepare_device(kGpu, {});
  if (arguments.size() == 3 && arguments[0] == "steps") {
    time_steps(arguments[1], std::stoll(arguments[2]));
  } else if (arguments.size() == 1 && arguments[0] == "kernels") {
    time_all_kernels();
  } else {
    throw InputError("usage: gpu-bench steps MODEL BATCH | gpu-bench kernels");
  }
}

}  // namespace
}  // namespace qat::testing

int main(int argc, char** argv) {
  try {
    qat::testing::run({argv + 1, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return qat::kExitFailure;
  }
}
