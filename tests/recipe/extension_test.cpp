#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "core/base/files.h"
#include "tests/recipe/sample_recipe.h"
#include "tests/support/temporary_folder.h"

namespace qat {
namespace {

using Catch::Matchers::ContainsSubstring;
using testing::sample_recipe;

struct Recipes {
  Recipes() {
    make_folder(folder / "common");
    write("common/base.yaml", testing::kSampleRecipe);
  }
  void write(const std::string& name, std::string_view text) const {
    write_file_atomically(folder / name, text);
  }
  [[nodiscard]] Recipe load(std::string_view text) const {
    write("r.yaml", text);
    return load_recipe(folder / "r.yaml");
  }

  testing::TemporaryFolder folder;
};

TEST_CASE_METHOD(Recipes, "a recipe changes the keys of its base one by one, and lists whole") {
  const Recipe recipe = load(
      "data: {global_batch_size: 64}\nextends: common/base.yaml\nmodel: {weights: null}\n"
      "phases: [{kind: qat, steps: 2}]");
  CHECK(to_yaml(recipe) == to_yaml(sample_recipe({"data.global_batch_size=64", "model.weights=null",
                                                  "phases=[{kind: qat, steps: 2}]"})));
  CHECK(recipe.origins.at("data.root") == (folder / "common/base.yaml:5").string());
  CHECK(recipe.origins.at("model.weights") == (folder / "r.yaml:3").string());
  CHECK(to_yaml(load("extends: common/base.yaml\ndata:\n  # root: other")) ==
        to_yaml(sample_recipe()));
}

TEST_CASE_METHOD(Recipes, "bases are found beside the file that names them, and later ones win") {
  write("common/middle.yaml", "extends: base.yaml\nseed: 4\noutput: middle");
  write("last.yaml", "seed: 5");
  CHECK(to_yaml(load("extends: [common/middle.yaml, last.yaml]")) ==
        to_yaml(sample_recipe({"seed=5", "output=middle"})));
}

TEST_CASE_METHOD(Recipes, "a base that is missing, wrong or endless is blamed on its line") {
  CHECK_THROWS_WITH(load("\nextends: absent.yaml"),
                    ContainsSubstring("r.yaml:2: extends: ") && ContainsSubstring("No such file"));
  CHECK_THROWS_WITH(load("extends: {a: b}"), ContainsSubstring("It must be a path"));
  write("wrong.yaml", "\n\nsede: 1");
  CHECK_THROWS_WITH(load("extends: wrong.yaml"), ContainsSubstring("wrong.yaml:3: unknown key"));
  write("common/back.yaml", "extends: ../r.yaml");
  CHECK_THROWS_WITH(load("extends: common/back.yaml"),
                    ContainsSubstring("back.yaml:1: extends leads back to"));
  for (int level = 0; level < 6; ++level) {
    write(fmt::format("{}.yaml", level), fmt::format("extends: [{0}.yaml, {0}.yaml]", level + 1));
  }
  write("6.yaml", "");
  CHECK_THROWS_WITH(load("extends: 0.yaml"), ContainsSubstring("more than 32 recipes"));
}

}  // namespace
}  // namespace qat
