#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <cmath>

#include "core/base/error.h"
#include "core/base/random.h"
#include "core/models/registry.h"
#include "core/quant/grid.h"
#include "core/quant/placement.h"

namespace qat {
namespace {

float any_magnitude(Random& random) {
  return static_cast<float>(std::exp(random.uniform(-30, 10)));
}

TEST_CASE("rounding is half to even") {
  for (int halves = -1001; halves <= 1001; ++halves) {
    const float value = static_cast<float>(halves) / 2;
    REQUIRE(rounded(value) == std::nearbyint(value));
  }
}

float tie_broken(float steps, Rounding rounding) {
  if (rounding == Rounding::kHalfEven) return std::nearbyint(steps);
  return rounding == Rounding::kHalfUp ? std::floor(steps + 0.5F) : std::round(steps);
}

TEST_CASE("a coder breaks every tie of 8 bits by its rule, whatever the zero point") {
  const Rounding rounding = GENERATE(Rounding::kHalfEven, Rounding::kHalfUp, Rounding::kHalfAway);
  const float scale = GENERATE(kMinScale, 0x1p-7F, 4.0F);
  const float zero_point = GENERATE(0.0F, 101.0F, 128.0F, 255.0F);
  const Coder coder({scale, zero_point, 0, 255}, rounding);
  for (int halves = -520; halves <= 520; ++halves) {
    // Values beside a tie must not be taken for it.
    for (const float aside : {-0x1p-12F, 0.0F, 0x1p-12F}) {
      const float steps = static_cast<float>(halves) / 2 + aside;
      CAPTURE(rounding, scale, zero_point, steps);
      REQUIRE(coder.steps(steps * scale) ==
              std::clamp(tie_broken(steps, rounding), -zero_point, 255 - zero_point));
    }
  }
}

TEST_CASE("a short bias breaks ties by its rule") {
  const Rounding rounding = GENERATE(Rounding::kHalfEven, Rounding::kHalfUp, Rounding::kHalfAway);
  for (int halves = -254; halves <= 254; ++halves) {
    const float steps = static_cast<float>(halves) / 2;
    CAPTURE(rounding, steps);
    REQUIRE(short_bias(steps / 32, 127.0F / 32, rounding) == tie_broken(steps, rounding) / 32);
  }
}

TEST_CASE("a grid holds zero exactly, and its range to within half a step") {
  Random random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    const ValueRange range = {trial % 3 == 0 ? 0 : any_magnitude(random),
                              trial % 5 == 0 ? 0 : any_magnitude(random)};
    const Grid grid = fit_grid(range, {});
    CAPTURE(range.below, range.above);
    REQUIRE(grid.scale >= kMinScale);
    REQUIRE(grid.zero_point == std::clamp(std::round(grid.zero_point), 0.0F, 255.0F));
    REQUIRE((grid.zero_point + 0.501) * grid.scale >= range.below);
    REQUIRE((255.501 - grid.zero_point) * grid.scale >= range.above);
  }
}

TEST_CASE("a weight scale fits the largest weight and the bias") {
  Random random(2);
  for (int trial = 0; trial < 2000; ++trial) {
    const float largest = any_magnitude(random);
    const float bias = -any_magnitude(random);
    const float input_scale = std::max(any_magnitude(random), kMinScale);
    const Scheme scheme = {-64, 64, true};
    const float least = kBiasRoom * scale_for_bias(bias, input_scale, bias_limit(32));
    const float scale = with_least_scale(fit_grid({0, largest}, scheme), least, scheme).scale;
    REQUIRE(largest / scale <= 64.001F);
    REQUIRE(std::abs(bias) / input_scale / scale < bias_limit(32));
  }
}

TEST_CASE("the models have torchvision's parameter counts") {
  CHECK(build_model("mobilenet_v2", {}).parameter_count() == 3504872);
  CHECK(build_model("resnet18", {}).parameter_count() == 11689512);
  CHECK(build_model("resnet34", {}).parameter_count() == 21797672);
  CHECK(build_model("resnet50", {}).parameter_count() == 25557032);
  CHECK(build_model("resnext101_32x8d", {}).parameter_count() == 88791336);
  CHECK(build_model("resnext101_64x4d", {}).parameter_count() == 83455272);
}

TEST_CASE("the transformers and ConvNeXts have timm's") {
  CHECK(build_model("vit_base_patch16_224", {}).parameter_count() == 86567656);
  CHECK(build_model("vit_small_patch32_224", {}).parameter_count() == 22878952);
  CHECK(build_model("vit_large_patch16_224", {}).parameter_count() == 304326632);
  CHECK(build_model("convnext_nano", {}).parameter_count() == 15593560);
  CHECK(build_model("convnext_base", {}).parameter_count() == 88591464);
}

TEST_CASE("onnxruntime quantizes every tensor of a CNN but the logits") {
  for (const std::string& name : model_names()) {
    if (has_layer_norms(name)) continue;
    const Graph graph = build_model(name, {});
    const Placement placement = place_quantizers(graph);
    for (NodeId id = 0; id < graph.size(); ++id) {
      CAPTURE(name, graph[id].name);
      REQUIRE((placement[id].output == kNoQuantizer) == (id == graph.output()));
      REQUIRE((placement[id].inner == kNoQuantizer) ==
              (graph[id].residual() == kNoNode && !is_curved(graph[id].activation())));
    }
  }
}

TEST_CASE("a graph refuses a node that does not fit it") {
  Graph graph;
  const Node conv = {"conv", {0}, op::Conv{{8}}};
  CHECK_THROWS_AS(graph.add({"conv", {1}, conv.op}), InputError);
  CHECK_THROWS_AS(graph.add({"conv", {0, 0}, conv.op}), Misfit);
  CHECK_THROWS_AS(graph.add({"conv", {0}, op::Conv{.weights = {8}, .groups = 2}}), Misfit);
  CHECK_THROWS_AS(graph.add({"conv", {0}, op::Conv{{8}, square_window(1, 0)}}), Misfit);
  CHECK_THROWS_AS(graph.add({"conv", {0}, op::Conv{{8}, square_window(3)}}), Misfit);
  CHECK(graph.add(conv) == 1);
  CHECK_THROWS_AS(graph.add(conv), InputError);
}

}  // namespace
}  // namespace qat
