#include "core/graph/blocks.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/convolution.h>

#include <catch2/catch_test_macros.hpp>

#include "core/base/random.h"
#include "core/models/registry.h"
#include "core/ptq/layer_moments.h"
#include "tests/support/small_run.h"

namespace qat::testing {
namespace {

TEST_CASE("blocks cover a graph, and read only the output before them") {
  for (const auto& [name, count] :
       {std::pair("resnet18", 10), {"mobilenet_v2", 18}, {"deit_tiny_patch16_224", 26}}) {
    CAPTURE(name);
    const Graph graph = build_model(name, {.classes = kClasses, .image = {3, 224, 224}});
    const std::vector<NodeRange> blocks = find_blocks(graph);
    CHECK(std::ssize(blocks) == count);
    NodeId next = 0;
    for (const NodeRange block : blocks) {
      for (const NodeId id : block.ids()) {
        CHECK(id == next++);
        for (const NodeId read : graph[id].inputs) CHECK(read >= block.first - 1);
      }
    }
    CHECK(next == graph.size());
  }
}

TEST_CASE("block by block, a stream gives the logits of the whole network") {
  SingleProcess alone;
  const StepInput input = synthetic_input(6, square(16), kClasses, at::kCPU);
  SmallRun run(tiny_graph(), alone, {.narrow_products = true});
  RepeatedBatch source(input, at::kCPU);
  run.calibrate(source, false);
  const PassContext context = {run.model, *run.kernels, alone, run.stepper.options(), source};
  for (const Stream::Kind kind : {Stream::Kind::kFloat, Stream::Kind::kQuantized}) {
    Stream stream(context, run.model, kind, {input.images});
    const at::Tensor whole = stream.network().forward(input.images, {}, stream.options());
    for (const NodeRange block : find_blocks(run.model.graph())) {
      stream.stage(block);
      CHECK(stream.logits(block.first, 1).equal(whole));
      stream.advance(block, "testing");
    }
  }
}

TEST_CASE("patches times weights are libtorch's convolution, for any window") {
  Random random(0);
  const auto axis = [&]() -> Axis {
    return {1 + random.below(3), 1 + random.below(3), random.below(2), random.below(3),
            1 + random.below(2)};
  };
  for (int trial = 0; trial < 30; ++trial) {
    const auto [height, width] = std::pair{axis(), axis()};
    const at::Tensor map = at::arange(378, at::kFloat).sin().view({2, 7, 9, 3});
    const at::Tensor weights = at::arange(height.size * width.size * 3, at::kFloat)
                                   .cos()
                                   .view({1, height.size, width.size, 3});
    const at::Tensor padded = at::constant_pad_nd(
        map.permute({0, 3, 1, 2}),
        {width.padding_before, width.padding_after, height.padding_before, height.padding_after});
    const at::Tensor expected =
        at::convolution(padded, weights.permute({0, 3, 1, 2}), {}, {height.stride, width.stride},
                        {0, 0}, {height.dilation, width.dilation}, false, {0, 0}, 1)
            .flatten();
    const at::Tensor patches =
        gather_patches({map}, {height, width}, at::arange(expected.numel(), at::kLong));
    CHECK(patches.flatten(1).mv(weights.flatten()).allclose(expected, 1e-4, 1e-4));
  }
}

}  // namespace
}  // namespace qat::testing
