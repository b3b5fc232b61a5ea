#include "core/recipe/default_training.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "core/recipe/fine_tuning.h"
#include "tests/recipe/sample_recipe.h"

namespace qat::testing {
namespace {

using Catch::Matchers::ContainsSubstring;

constexpr std::string_view kShort = "model: {name: resnet18, weights: w.pth}\ndata: {root: x}\n";

TEST_CASE("a recipe without phases gets the default training, and may change it") {
  const Recipe recipe = parse_recipe(kShort, "r.yaml");
  CHECK(has_default_training(recipe));
  CHECK(settings_of(recipe) ==
        settings_of(parse_recipe(std::string(kShort).append(quantizing_only()), "")));
  CHECK(settings_of(parse_recipe(to_yaml(recipe), "written")) == settings_of(recipe));

  const Recipe changed = parse_recipe(std::string(kShort) + "distillation: {share: 0.25}", "r.yaml",
                                      {"phases.0.steps=7"});
  CHECK(changed.distillation.share == 0.25);
  CHECK(changed.phases.at(0).steps == 7);
  CHECK(changed.phases.at(0).optimizer.kind == recipe.phases.at(0).optimizer.kind);
}

TEST_CASE("a recipe with phases of its own takes nothing from the default training") {
  for (const Recipe& recipe :
       {sample_recipe(), parse_recipe(kShort, "r.yaml", {" Phases =[{kind: qat, epochs: 1}]"})}) {
    CHECK_FALSE(has_default_training(recipe));
    CHECK(recipe.distillation.share == 0);
  }
}

TEST_CASE("the default training follows the widths and the kind of model") {
  const auto chosen = [](bool transformer, int weight_bits, int activation_bits) {
    const DataFacts facts = {.images_per_class = {500, 500},
                             .is_for_transformer = transformer,
                             .weight_bits = weight_bits,
                             .activation_bits = activation_bits};
    const Recipe recipe = parse_recipe({std::string(kShort), "r.yaml", {}}, quantizing_for(facts));
    CHECK(recipe.quantization.compensate_rounding);
    return std::pair(recipe.phases.back().kind, recipe.quantization.reconstruction_steps > 0);
  };
  CHECK(chosen(false, 8, 7) == std::pair(PhaseKind::kFreezeBn, false));
  CHECK(chosen(false, 4, 8) == std::pair(PhaseKind::kFreezeBn, true));
  CHECK(chosen(true, 8, 8) == std::pair(PhaseKind::kFreezeBn, false));
  CHECK(chosen(true, 4, 8) == std::pair(PhaseKind::kPtq, false));
  CHECK(chosen(true, 4, 4) == std::pair(PhaseKind::kFreezeBn, true));
}

TEST_CASE("a teacher from ONNX has no width or stem") {
  CHECK_THAT(refusal(kShort, {"distillation.teacher={onnx: t.onnx, width: 2}"}),
             ContainsSubstring("distillation.teacher.width is for built-in models"));
}

}  // namespace
}  // namespace qat::testing
