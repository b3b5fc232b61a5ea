#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "tests/recipe/sample_recipe.h"

namespace qat {
namespace {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::StartsWith;
using testing::sample_recipe;

TEST_CASE("an override sets, adds or clears a value, and the last one wins") {
  const Recipe recipe =
      sample_recipe({"seed=4", "seed = 5", "runtime.precision=BF16", "data.mean=0.5",
                     "data.std=[0.1, 0.2, 0.3]", "model.weights=", "output=runs/lr=0.1"});
  CHECK(recipe.seed == 5);
  CHECK(recipe.runtime.precision == Precision::kBf16);
  CHECK(recipe.data.preprocessing.mean == std::array{0.5, 0.5, 0.5});
  CHECK(recipe.data.preprocessing.stddev == std::array{0.1, 0.2, 0.3});
  CHECK(recipe.model.weights.empty());
  CHECK(recipe.output == "runs/lr=0.1");
}

TEST_CASE("an override finds a phase by index or by kind") {
  const Recipe recipe = sample_recipe({"phases.0.lr=0.1", "phases.QAT.optimizer.beta2=0.9"});
  CHECK(recipe.phases[0].lr == 0.1);
  CHECK(recipe.phases[1].optimizer.kind == OptimizerKind::kAdam);
  CHECK(recipe.phases[1].optimizer.beta2 == 0.9);
}

TEST_CASE("an override replaces the key that it excludes") {
  const Recipe recipe = sample_recipe(
      {"phases.qat.steps=5", "phases.freeze_bn.epochs=2", "data.global_batch_size=256"});
  CHECK((recipe.phases[1].steps == 5 && recipe.phases[1].epochs == 0));
  CHECK((recipe.phases[2].steps == 0 && recipe.phases[2].epochs == 2));
  CHECK(recipe.data.global_batch_size == 256);
  const Recipe back = parse_recipe(to_yaml(recipe), "r.yaml", {"data.batch_size=8"});
  CHECK((back.data.batch_size == 8 && back.data.global_batch_size == 0));
}

TEST_CASE("an ONNX file takes the place of a model's name") {
  const Recipe recipe = sample_recipe({"model.onnx=models/own.v2.onnx"});
  CHECK((recipe.model.name == "own.v2" && recipe.output == "runs/own.v2"));
  const std::string text = to_yaml(recipe);
  CHECK(parse_recipe(text, "r.yaml").model.onnx == "models/own.v2.onnx");
  CHECK(parse_recipe(text, "r.yaml", {"model.name=resnet18"}).model.onnx.empty());
  CHECK_THAT(testing::refusal(text, {"model.stem=small"}),
             StartsWith("--set model.stem=small: model.stem is for built-in models"));
  CHECK_THAT(testing::refusal(testing::sample_text_with("weights", "onnx")),
             ContainsSubstring("but onnx is set too"));
}

TEST_CASE("a bad override is named as it was typed") {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"seed", "KEY=VALUE"},
      {"data..root=x", "KEY=VALUE"},
      {"seed=[1", "not valid YAML"},
      {"seed.x=1", "seed is the single value '3' (r.yaml:16)"},
      {"data.bach_size=1", "Did you mean 'batch_size'?"},
      {"trainng.sync_bn=true", "Did you mean 'training'?"},
      {"lr=0.1", "It belongs in a phase."},
      {"phases.4.lr=1", "0 or float, 1 or qat, 2 or freeze_bn, 3 or freeze_ranges"},
      {"phases.qat.lr=0,1", "decimal point"},
      {"phases=[]", "a list of one or more"},
  };
  for (const auto& [assignment, message] : cases) {
    CHECK_THAT(testing::refusal(testing::kSampleRecipe, {assignment}),
               StartsWith("--set " + assignment + ": ") && ContainsSubstring(message));
  }
}

}  // namespace
}  // namespace qat
