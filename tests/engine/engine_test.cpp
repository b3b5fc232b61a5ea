#include <ATen/ops/arange.h>
#include <ATen/ops/full.h>

#include <catch2/catch_test_macros.hpp>

#include "core/base/error.h"
#include "core/deploy/simulation.h"
#include "core/kernels/reference/reference_kernels.h"
#include "core/ops/product.h"
#include "tests/support/small_run.h"

namespace qat::testing {
namespace {

TEST_CASE("whole steps on the fused kernels follow those on the reference ones") {
  SingleProcess alone;
  const StepInput input = synthetic_input(16, square(15), kClasses, at::kCPU);
  SmallRun fused(tiny_graph(), alone);
  SmallRun reference(tiny_graph(), alone, {}, at::kCPU, make_reference_kernels(at::kCPU));
  for (const PhaseKind kind : kPhaseKinds) {
    CAPTURE(kind);
    reference.begin(kind, input);
    fused.begin(kind, input);
    copy_state(reference.model, fused.model);
    reference.step(input);
    fused.step(input);
    // A value on the edge between two codes may fall either way.
    CHECK(relative_error(fused.stepper.gradients(), reference.stepper.gradients()) <
          (kind == PhaseKind::kFloat ? 1e-4 : 2e-2));
    CHECK(relative_error(fused.model.running_statistics(), reference.model.running_statistics()) <
          1e-4);
  }
}

TEST_CASE("live batch norm refuses a single value a channel") {
  SingleProcess alone;
  SmallRun run(tiny_graph(), alone);
  run.begin(PhaseKind::kFloat, {});
  CHECK_THROWS_AS(run.step(synthetic_input(1, square(2), kClasses, at::kCPU)), InputError);
}

TEST_CASE("dropout keeps the right share, and a row depends on its key alone") {
  const at::Tensor keys = at::arange(200, at::kLong).mul(0x1234567891);
  const at::Tensor mask = dropout_mask(keys, 3, 1280, 0.2);
  const at::Tensor kept = mask.to(at::kDouble);
  CHECK(std::abs(kept.mean().item<double>() - 0.8) < 0.005);
  const at::Tensor neighbours_kept = kept.slice(1, 1).mul(kept.slice(1, 0, -1));
  CHECK(std::abs(neighbours_kept.mean().item<double>() - 0.64) < 0.005);
  CHECK(dropout_mask(keys.slice(0, 50, 60), 3, 1280, 0.2).equal(mask.slice(0, 50, 60)));
  CHECK_FALSE(dropout_mask(keys, 4, 1280, 0.2).equal(mask));
}

TEST_CASE("the simulation sums exactly where float32 could not") {
  constexpr int64_t kWidth = 4099;
  constexpr int32_t kSum = kWidth * 255 * 127;
  Graph graph;
  append(graph, "wide", op::Conv{{kWidth}});
  append(graph, "head", op::Linear{{1}});
  const Grid unit = {.scale = 1, .code_max = 255};
  const auto layer = [&](NodeId id, int32_t bias, std::optional<Grid> output) -> IntegerNode {
    return {.weights = at::full(graph.weight_shape(id), 127, at::kChar),
            .weight_scales = at::full({graph.channels(id)}, 1, at::kFloat),
            .biases = at::full({graph.channels(id)}, bias, at::kInt),
            .output = output};
  };
  const IntegerModel integers = {
      graph, {{.output = unit}, layer(1, 0, unit), layer(2, 7 - kSum, {})}, no_quantizers(graph)};
  const Simulation simulation(lower(integers), exact_routine, {});
  CHECK(simulation.logits(at::full({1, 1, 1, 3}, 9, at::kFloat)).item<float>() == 7);
}

}  // namespace
}  // namespace qat::testing
