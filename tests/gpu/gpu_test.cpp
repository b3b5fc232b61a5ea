// The tests that need a GPU, on one rank. With the argument "brief" they run the kernels alone, for
// compute-sanitizer.

#include <fmt/format.h>

#include <cmath>

#include "core/backends/onnx_runtime/kernels.h"
#include "core/backends/onnx_runtime/lookups.h"
#include "core/deploy/simulation.h"
#include "core/dist/backend_group.h"
#include "core/dist/collective_check.h"
#include "core/engine/cuda.h"
#include "core/graph/transformers.h"
#include "core/kernels/element_type.h"
#include "core/selfcheck/kernel_check.h"
#include "tests/gpu/checks.h"
#include "tests/support/raw_crops.h"

namespace qat::testing {
namespace {

class Tests : public Checks {
 public:
  explicit Tests(Group& nccl) : nccl_(nccl) {}

  void kernels_match_the_reference(const std::vector<CheckSize>& sizes) {
    const std::unique_ptr<Kernels> kernels = make_fused_kernels(kGpu);
    for (const ElementType type : element_types_of(kGpu)) {
      const std::vector<std::string> wrong =
          all_mismatches(check_kernels(*kernels, kGpu, type, sizes));
      for (const std::string& mismatch : wrong) fmt::print("  {}\n", mismatch);
      expect(wrong.empty(), fmt::format("{} kernels match the reference", name_of(type)));
    }
  }

  // Each step starts from the CPU's state, since one flipped code would grow from step to step.
  void steps_match_the_cpu(ElementType type, double loss_tolerance,
                           const Graph& graph = tiny_graph(),
                           const QuantizationOptions& quantization = {}) {
    const StepInput input = synthetic_input(32, square(32), kClasses, kGpu);
    SmallRun cpu(graph, alone_, {.quantization = quantization});
    SmallRun gpu(graph, alone_, {.quantization = quantization, .type = type}, kGpu);
    for (const auto& [name, value] : gpu.stepper.optimizer().loss_scaling_state())
      value.fill_(1024);
    const double loss_scale = type == ElementType::kFloat16 ? 1024 : 1;
    for (const PhaseKind kind : kPhaseKinds) {
      cpu.begin(kind, input);
      gpu.begin(kind, input);
      copy_state(cpu.model, gpu.model);
      const double loss_error = std::abs(gpu.step(input).loss / cpu.step(input).loss - 1);
      const double error =
          relative_error(gpu.stepper.gradients().div(loss_scale), cpu.stepper.gradients());
      const double range_error =
          kind == PhaseKind::kFloat ? 0 : relative_error(gpu.model.ranges(), cpu.model.ranges());
      expect(
          loss_error < loss_tolerance && error < gradient_tolerance(type) &&
              range_error < loss_tolerance / 10,
          fmt::format("{} phase {} matches the CPU: loss {:.1e}, gradients {:.1e}, ranges {:.1e}",
                      name_of(type), static_cast<int>(kind), loss_error, error, range_error));
    }
  }

  void replays_equal_eager_steps(const char* model, ElementType type,
                                 const QuantizationOptions& quantization = {}) {
    const Graph graph = build_model(model, {.classes = kClasses, .image = {3, 64, 64}});
    StepOptions options = {.quantization = quantization, .type = type, .accumulation = 2};
    SmallRun eager(graph, alone_, options, kGpu);
    options.cuda_graph = true;
    SmallRun replayed(graph, nccl_, options, kGpu);
    uint64_t seed = 0;
    StepReport last;
    for (const PhaseKind kind : kPhaseKinds) {
      // Enough float steps for the running statistics to be of use, and the loss scale to settle.
      std::vector<StepInput> inputs(kind == PhaseKind::kFloat ? 40 : 6);
      for (StepInput& input : inputs)
        input = synthetic_input(16, square(64), kClasses, kGpu, ++seed);
      eager.begin(kind, inputs[0]);
      replayed.begin(kind, inputs[0]);
      for (size_t i = 0; i < inputs.size(); ++i) {
        const double rate = 1e-4 / static_cast<double>(i + 1);
        last = eager.step(inputs[i], rate);
        replayed.stepper.launch(replayed.uploads.send(inputs[i]), rate);
        replayed.stepper.take_report();
      }
      replayed.stepper.finish();
    }
    const NamedTensors expected = eager.model.state();
    bool equal = last.accepted;
    for (const auto& [name, tensor] : replayed.model.state()) {
      equal = equal && tensor.equal(expected.at(name));
    }
    expect(equal, fmt::format("{} {} {}: a graph with NCCL gives the eager steps' bits", model,
                              quantization.target, name_of(type)));

    // Other targets are simulated with float sums.
    if (quantization.target != QuantizationOptions().target) return;
    const IntegerModel integers = to_integer_model(replayed.model);
    const at::Tensor images = synthetic_input(8, square(64), kClasses, kGpu).images;
    const std::unique_ptr<Kernels> on_cpu = make_fused_kernels(at::kCPU);
    constexpr auto kX86 = onnx_runtime::Family::kX86;
    const auto logits = [&](at::Device device) {
      return Simulation(lower(integers, std::bind_front(onnx_runtime::add_with_lookups, kX86)),
                        std::bind_front(onnx_runtime::routine_for, kX86),
                        {device, device.is_cpu() ? on_cpu.get() : nullptr})
          .logits(normalize_images(images.to(device), kNormalization))
          .cpu();
    };
    expect(logits(kGpu).equal(logits(at::kCPU)), fmt::format("{}: simulated as on the CPU", model));
  }

  void overflow_lowers_the_loss_scale() {
    const StepInput input = synthetic_input(8, square(32), kClasses, kGpu);
    SmallRun run(tiny_graph(), alone_, {.type = ElementType::kFloat16}, kGpu);
    run.begin(PhaseKind::kFloat, input);
    const at::Tensor scale =
        run.stepper.optimizer().loss_scaling_state().at("optimizer.loss_scale").fill_(0x1p40);
    const at::Tensor before = run.model.parameters().clone();
    const StepReport report = run.step(input);
    expect(!report.accepted && !report.diverged && scale.item<double>() == 0x1p39 &&
               before.equal(run.model.parameters()),
           "an fp16 overflow skips the step and halves the loss scale");
  }

 private:
  Group& nccl_;
  SingleProcess alone_;
};

int run_tests(Group& group, bool brief) {
  prepare_device(kGpu, {.threads = 4, .deterministic = true});
  fmt::print("{}; {}\n", cuda::facts_of(kGpu).name, cuda::versions());
  Tests tests(group);
  tests.kernels_match_the_reference(brief ? brief_check_sizes() : thorough_check_sizes());
  if (const std::unique_ptr<JpegDevice> jpeg_device = open_jpeg_device(kGpu)) {
    tests.expect(resizes_as_pillow_does(*jpeg_device, kGpu), "crops are resized as Pillow does");
  } else {
    fmt::print("this build has no nvJPEG, so the CPU decodes all images\n");
  }
  if (brief) return tests.finish();
  tests.expect(collectives_work(group, kGpu), "NCCL collectives");
  tests.steps_match_the_cpu(ElementType::kFloat32, 0.002);
  tests.steps_match_the_cpu(ElementType::kFloat16, 0.01);
  tests.steps_match_the_cpu(ElementType::kBFloat16, 0.02);
  const Graph transformer = with_output_scales(vision_transformer(
      {.classes = kClasses, .image = {3, 32, 32}, .drop_path = 0.2},
      {.channels = 64, .heads = 2, .depth = 2, .patch = 8, .scales_layers = true}));
  tests.steps_match_the_cpu(ElementType::kFloat32, 0.002, transformer, {.attention = true});
  tests.steps_match_the_cpu(ElementType::kBFloat16, 0.02, transformer,
                            {.compensate_rounding = true});
  tests.replays_equal_eager_steps("deit_tiny_patch16_224", ElementType::kBFloat16,
                                  {.target = "tensorrt"});
  tests.replays_equal_eager_steps("convnext_atto", ElementType::kBFloat16, {.target = "tensorrt"});
  tests.overflow_lowers_the_loss_scale();
  tests.replays_equal_eager_steps("mobilenet_v2", ElementType::kBFloat16);
  tests.replays_equal_eager_steps("resnet18", ElementType::kFloat16);
  tests.replays_equal_eager_steps("resnet18", ElementType::kFloat32);
  tests.replays_equal_eager_steps("mobilenet_v3_small", ElementType::kBFloat16);
  tests.replays_equal_eager_steps("mobilenet_v2", ElementType::kBFloat16, every_method());
  return tests.finish();
}

}  // namespace
}  // namespace qat::testing

int main(int argc, char** argv) {
  const bool brief = argc > 1 && std::string_view(argv[1]) == "brief";
  const std::unique_ptr<qat::Group> group =
      brief ? std::make_unique<qat::SingleProcess>()
            : qat::connect_group({.device = qat::testing::kGpu});
  return qat::testing::run_tests(*group, brief);
}
