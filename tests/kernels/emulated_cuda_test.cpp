// The CUDA kernels' own source, run on the host under AddressSanitizer.

#include <array>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "core/kernels/cuda/cuda_kernels.h"
#include "core/kernels/element_type.h"
#include "core/selfcheck/kernel_check.h"
#include "tests/kernels/emulator/emulator.h"
#include "tests/support/small_run.h"

// libtorch keeps its registries until the process ends.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" const char* __asan_default_options() { return "detect_leaks=0"; }

namespace qat::testing {
namespace {

std::unique_ptr<Kernels> emulated_kernels() {
  return make_cuda_kernels([] { return nullptr; });
}

TEST_CASE("every CUDA kernel matches the reference") {
  const ElementType type =
      GENERATE(ElementType::kFloat32, ElementType::kBFloat16, ElementType::kFloat16);
  const std::vector<std::string> mismatches =
      all_mismatches(check_kernels(*emulated_kernels(), at::kCPU, type, thorough_check_sizes()));
  CAPTURE(mismatches);
  CHECK(mismatches.empty());
}

TEST_CASE("steps on the CUDA kernels follow those on the CPU's") {
  const ElementType type = GENERATE(ElementType::kFloat32, ElementType::kBFloat16);
  SingleProcess alone;
  const StepInput input = synthetic_input(16, square(16), kClasses, at::kCPU);
  SmallRun cpu(tiny_graph(), alone);
  SmallRun emulated(tiny_graph(), alone, {.type = type}, at::kCPU, emulated_kernels());
  for (const PhaseKind kind : kPhaseKinds) {
    CAPTURE(name_of(type), kind);
    cpu.begin(kind, input);
    emulated.begin(kind, input);
    copy_state(cpu.model, emulated.model);
    cpu.step(input);
    REQUIRE(emulated.step(input).accepted);
    CHECK(relative_error(emulated.stepper.gradients(), cpu.stepper.gradients()) <
          gradient_tolerance(type));
  }
}

TEST_CASE("a model with more layers than one launch takes gets all its gradients") {
  Graph graph;
  for (int layer = 0; layer < 131; ++layer) {
    const std::string name = std::to_string(layer);
    append(graph, name, op::Conv{{3, BatchNorm{"norm" + name}}}, layer);
  }
  append(graph, "mean", op::GlobalAveragePool());
  append(graph, "head", op::Linear{{kClasses}});
  SingleProcess alone;
  const StepInput input = synthetic_input(4, square(4), kClasses, at::kCPU);
  SmallRun cpu(graph, alone);
  SmallRun emulated(graph, alone, {}, at::kCPU, emulated_kernels());
  for (SmallRun* run : {&cpu, &emulated}) {
    run->begin(PhaseKind::kFloat, input);
    run->step(input);
  }
  CHECK(relative_error(emulated.stepper.gradients(), cpu.stepper.gradients()) < 1e-3);
}

TEST_CASE("the emulator exposes a missing barrier") {
  const auto neighbours_seen = [](bool with_barrier) {
    std::array<int, 64> shared = {};
    int seen = 0;
    emulator::run_block(64, [&] {
      shared[emulator::current_thread()] = 1;
      if (with_barrier) emulator::wait_for_block();
      seen += shared[emulator::current_thread() ^ 1U];
    });
    return seen;
  };
  CHECK(neighbours_seen(true) == 64);
  CHECK(neighbours_seen(false) == 32);
}

}  // namespace
}  // namespace qat::testing
