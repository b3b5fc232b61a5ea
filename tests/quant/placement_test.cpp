#include "core/quant/placement.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "core/base/random.h"
#include "core/models/architectures.h"
#include "core/quant/rules.h"

namespace qat {
namespace {

using Catch::Matchers::ContainsSubstring;

// Bits by layer name; 0 is float.
class Placed {
 public:
  explicit Placed(const QuantizationOptions& options, const char* model = "resnet18")
      : graph_(build_model(model, {})), placement_(place_quantizers(graph_, options)) {}

  [[nodiscard]] int weights(const std::string& name) const {
    return of(name).weights.value_or(QuantizerSpec{.bits = 0}).bits;
  }
  [[nodiscard]] int output(const std::string& name) const {
    const int index = of(name).output;
    return index == kNoQuantizer ? 0 : placement_.quantizers[index].spec.bits;
  }
  [[nodiscard]] int64_t output_start(const std::string& name) const {
    return placement_.quantizers.at(of(name).output).spec.start_step;
  }

 private:
  [[nodiscard]] const NodePlacement& of(const std::string& name) const {
    NodeId id = 0;
    while (id < graph_.output() && graph_[id].name != name) ++id;
    REQUIRE(graph_[id].name == name);
    return placement_[id];
  }

  Graph graph_;
  Placement placement_;
};

TEST_CASE("a transformer's stream has the target's width, whatever the products read") {
  for (const auto& [target, stream] :
       {std::pair("onnxruntime", 0), {"tensorrt", 0}, {"snpe", 16}}) {
    CAPTURE(target);
    const Placed vit({.target = target, .activations = {.bits = 6}}, "dinov2_small");
    for (const char* name : {"blocks.3.norm1", "blocks.3.attn", "blocks.3.mlp.fc1", "features"})
      CHECK(vit.output(name) == 6);
    for (const char* name : {"input", "pos_embed", "blocks.3.attn.qkv", "blocks.3.ls1"})
      CHECK(vit.output(name) == stream);
    const Placed convnext({.target = target}, "convnext_atto");
    CHECK(convnext.output("stages.1.blocks.0") == stream);
    CHECK(convnext.weights("stages.1.blocks.1.conv_dw") == 8);
    CHECK(convnext.output("stages.1.blocks.1.norm") == 8);
  }
}

TEST_CASE("a CNN before a transformer's block, or with one after its pool, stays in integers") {
  for (const bool pools_first : {false, true}) {
    Graph graph({3, 8, 8});
    const NodeId stem = append(graph, "stem", op::Conv{{8}});
    const NodeId sum = append(graph, "sum", op::Conv{{8}}, stem);
    NodeId stream = append(graph, "patches", op::Conv{{8}});
    if (pools_first) stream = append(graph, "pool", op::GlobalAveragePool());
    append(graph, "norm", op::LayerNorm());
    append(graph, "block", op::Conv{{8}}, stream);
    append(graph, "mean", op::GlobalAveragePool());
    const Placement placement = place_quantizers(graph);
    for (const NodeId id : {0, stem, sum}) CHECK(placement[id].output != kNoQuantizer);
    CHECK(placement[sum].inner != kNoQuantizer);
    CHECK((placement[stream].output != kNoQuantizer) == pools_first);
  }
}

TEST_CASE("attention and rules ask for more of a transformer") {
  const Placed placed({.rules = {{.names = {"pos_embed"}, .activations = {.bits = 12}},
                                 {.names = {"patch_embed.proj"}, .inputs = {.bits = 8}}},
                       .attention = true},
                      "deit_tiny_patch16_224");
  CHECK(placed.output("blocks.0.attn.qkv") == 8);
  CHECK(placed.output("pos_embed") == 12);
  CHECK(placed.output("input") == 8);
}

TEST_CASE("only the last rule that matches a layer counts") {
  const Placed placed({.weights = {.bits = 6},
                       .rules = {{.names = {"layer[12].*"}, .weights = {.bits = 4}},
                                 {.names = {"layer2.*"}, .activations = {.bits = 5}},
                                 {.types = {"linear"}, .exclude = true}}});
  CHECK((placed.weights("conv1") == 6 && placed.weights("layer1.0.conv1") == 4));
  CHECK((placed.weights("layer2.0.conv1") == 6 && placed.output("layer2.0.conv1") == 5));
  CHECK((placed.weights("fc") == 0 && placed.output("layer1.0.conv1") == 8));
}

TEST_CASE("a layer among excluded ones has its input quantized, through max pooling too") {
  const Placed placed(
      {.rules = {{.exclude = true}, {.names = {"layer1.0.conv1"}, .inputs = {.bits = 3}}}});
  CHECK((placed.output("conv1") == 3 && placed.output("maxpool") == 3));
  CHECK((placed.weights("layer1.0.conv1") == 8 && placed.output("layer1.0.conv1") == 8));
  CHECK((placed.output("input") == 0 && placed.weights("conv1") == 0));
}

TEST_CASE("academic quantizes what layers read, and keeps 8 bits at both ends") {
  const Placed placed({.target = "academic", .weights = {.bits = 4}, .activations = {.bits = 4}});
  CHECK((placed.output("input") == 8 && placed.weights("conv1") == 8));
  CHECK((placed.output("conv1") == 4 && placed.weights("layer4.1.conv2") == 4));
  CHECK((placed.output("layer2.0.downsample.0") == 0 && placed.output("layer4.1.conv2") == 0));
  CHECK((placed.output("avgpool") == 8 && placed.weights("fc") == 8 && placed.output("fc") == 0));
}

TEST_CASE("a tensor starts with the layer that wants it quantized") {
  std::vector<Rule> rules = {{.names = {"layer1.0.conv1"}, .start_step = 50},
                             {.names = {"layer1.0.conv2"}, .inputs = {.bits = 6}}};
  CHECK(Placed({.rules = rules}).output_start("layer1.0.conv1") == 50);
  rules.pop_back();
  const Placed academic({.target = "academic", .rules = rules});
  CHECK((academic.output_start("conv1") == 50 && academic.output_start("layer1.0.conv1") == 0));
}

TEST_CASE("a rule's inputs are quantized even where the target has no quantizer") {
  const Placed placed(
      {.target = "academic", .rules = {{.types = {"pool"}, .inputs = {.bits = 4}}}});
  CHECK(placed.output("layer4.1.conv2") == 4);
}

TEST_CASE("a rule that matches nothing, or that the target cannot run, is refused") {
  const auto refuses = [](const char* target, Rule rule, const char* cause) {
    rule.origin = "r.yaml:7";
    CHECK_THROWS_WITH(Placed({.target = target, .rules = {rule}}),
                      ContainsSubstring("r.yaml:7: ") && ContainsSubstring(cause));
  };
  refuses("x86", {.names = {"conv1", "layer5.*"}}, "named 'layer5.*'");
  refuses("x86", {.types = {"depthwise"}}, "no layer of this type");
  refuses("x86", {.types = {"pool"}, .weights = {.bits = 4}}, "no layer that has any");
  refuses("x86", {.names = {"maxpool"}}, "keep the grid of their input");
  refuses("x86", {.types = {"pool"}, .activations = {.bits = 4}}, "keeps the grid of its input");
  refuses("tensorrt", {.activations = {.bits = 16}}, "at most 8 bits");
  refuses("tensorrt", {.activations = {.symmetric = false}}, "symmetric: true");
  refuses("vitis", {.weights = {.power_of_two = false, .quantizer = "lsq"}}, "power_of_two: true");
  refuses("snpe", {.weights = {.per_channel = true}}, "one weight scale a layer");
  refuses("tidl", {.weights = {.per_channel = true}}, "except in depthwise ones");
  refuses("custom", {.weights = {.symmetric = false, .quantizer = "tqt"}}, "tqt is for");
}

TEST_CASE("a pattern made for a name matches it alone") {
  Graph graph;
  for (const char* name : {"a[0]*", "a0b"}) {
    graph.add({name, {graph.output()}, op::Conv{{1}}});
  }
  const std::vector<Rule> rules = {{.names = {pattern_for("a[0]*")}}};
  CHECK(match_rules(graph, rules) == std::vector<const Rule*>{nullptr, rules.data(), nullptr});
}

TEST_CASE("every scheme's grid holds zero, and its range to within a step") {
  Random random(3);
  for (int trial = 0; trial < 3000; ++trial) {
    const bool negative = random.below(2) == 1;
    const QuantizerOptions options = {.bits = 2 + random.below(15),
                                      .symmetric = random.below(2) == 1,
                                      .power_of_two = random.below(2) == 1};
    const Target& target = find_target(trial % 2 == 0 ? "custom" : "onnxruntime");
    const Scheme scheme =
        activation_spec(target, options, negative).value_or(QuantizerSpec()).scheme;
    const ValueRange range = {negative ? static_cast<float>(random.uniform(0.1, 9)) : 0,
                              static_cast<float>(random.uniform(0.1, 9))};
    const Grid grid = fit_grid(range, scheme);
    CAPTURE(trial);
    REQUIRE(grid.code_max - grid.code_min + 1 == std::exp2(options.bits.value_or(0)));
    REQUIRE((grid.lowest_step() <= 0 && grid.highest_step() >= 0));
    REQUIRE((1.01 - grid.lowest_step()) * grid.scale >= range.below);
    REQUIRE((1.01 + grid.highest_step()) * grid.scale >= range.above);
    REQUIRE((!scheme.power_of_two || grid.scale == std::exp2(std::ilogb(grid.scale))));
  }
}

}  // namespace
}  // namespace qat
