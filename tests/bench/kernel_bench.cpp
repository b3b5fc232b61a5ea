// kernel-bench cpu|cuda: as JSON, each fused kernel's share of the bandwidth of a copy.

#include <ATen/Parallel.h>
#include <ATen/ops/rand.h>
#include <fmt/ranges.h>

#include "core/base/error.h"
#include "core/base/stopwatch.h"
#include "core/engine/device.h"
#include "core/kernels/element_type.h"
#include "core/kernels/window_kernels.h"
#include "core/selfcheck/check_scene.h"
#include "tests/support/program.h"

namespace qat::testing {
namespace {

struct Setting {
  at::Device device;
  ElementType type;
  int32_t images;
  int repeats;
};

double seconds_of(const std::function<void()>& work, const at::Tensor& any, int repeats) {
  const auto repeated = [&] {
    for (int i = 0; i < repeats; ++i) work();
    static_cast<void>(any[0][0].item());
  };
  repeated();
  const Stopwatch watch;
  repeated();
  return watch.seconds() / repeats;
}

std::string time_kernels(Kernels& kernels, const Setting& setting, int32_t side, int32_t channels) {
  const int64_t rows = int64_t{setting.images} * side * side;
  const auto random = [&] {
    return at::rand({rows, channels}, at::dtype(scalar_type(setting.type)).device(setting.device));
  };
  const at::Tensor convolution = random();
  const at::Tensor residual = random();
  const at::Tensor first = random();
  const at::Tensor second = random();
  CheckScene scene({channels, 1}, setting.type, setting.device);
  Epilogue plain = scene.make_epilogue(true, false, Activation::kRelu6);
  Epilogue adding = scene.make_epilogue(true, true, Activation::kRelu);
  plain.rows = adding.rows = rows;
  plain.convolution = adding.convolution = convolution.data_ptr();
  adding.residual = residual.data_ptr();
  const BatchStatistics norm = {1e-5F, rows, 0};
  const OutputGradient one = {first.data_ptr()};
  const OutputGradient two = {first.data_ptr(), second.data_ptr()};

  const double seconds_per_tensor =
      seconds_of([&] { first.copy_(second); }, first, setting.repeats) / 2;
  std::vector<std::string> fields = {fmt::format(
      "\"copy GB/s\": {:.0f}", static_cast<double>(first.nbytes()) / seconds_per_tensor / 1e9)};
  const auto measure = [&](const char* name, double tensors_moved,
                           const std::function<void()>& work) {
    fields.push_back(fmt::format(
        "\"{} %\": {:.0f}", name,
        100 * tensors_moved * seconds_per_tensor / seconds_of(work, first, setting.repeats)));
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
  WindowShape shape = {setting.type, setting.images, side, side, channels, 1};
  const auto depthwise = [&] { windows.depthwise(shape, input, weights, output, {}); };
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
  const double pooled = 1.25 + 0.25 / static_cast<double>(first.element_size());
  measure("max pool", pooled, [&] { windows.max_pool(shape, input, output, positions); });
  measure("max pool backward", pooled,
          [&] { windows.max_pool_backward(shape, input, positions, output); });
  return fmt::format("{{{}}}", fmt::join(fields, ", "));
}

// Layers of MobileNetV2 and ResNet-50, in batches that are larger than the device's cache.
void time_all_kernels(const Setting& setting) {
  prepare_device(setting.device, {.threads = at::get_num_threads()});
  const std::unique_ptr<Kernels> kernels = make_fused_kernels(setting.device);
  std::vector<std::string> fields;
  for (const auto& [side, channels] : {std::pair(112, 96), {56, 144}, {56, 256}, {14, 1024}}) {
    fields.push_back(fmt::format("\"{0}x{0}x{1}\": {2}", side, channels,
                                 time_kernels(*kernels, setting, side, channels)));
  }
  fmt::print("{{{}}}\n", fmt::join(fields, ", "));
}

void run(const std::vector<std::string>& arguments) {
  if (arguments.size() == 1 && arguments[0] == "cuda") {
    time_all_kernels({{at::kCUDA, 0}, ElementType::kBFloat16, 256, 20});
  } else if (arguments.size() == 1 && arguments[0] == "cpu") {
    time_all_kernels({at::kCPU, ElementType::kFloat32, 32, 3});
  } else {
    throw InputError("usage: kernel-bench cpu|cuda");
  }
}

}  // namespace
}  // namespace qat::testing

int main(int argc, char** argv) { return qat::testing::run_program(argc, argv, qat::testing::run); }
