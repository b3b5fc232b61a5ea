#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "core/base/random.h"
#include "tests/recipe/sample_recipe.h"

namespace qat {
namespace {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::StartsWith;
using testing::refusal;

// An edit of the sample recipe, and what its message must say.
struct Mistake {
  std::string_view before;
  std::string_view after;
  int line;
  std::string message;
};

void check_mistakes(const std::vector<Mistake>& mistakes) {
  for (const Mistake& mistake : mistakes) {
    CAPTURE(mistake.after);
    CHECK_THAT(
        refusal(testing::sample_text_with(mistake.before, mistake.after)),
        StartsWith(fmt::format("r.yaml:{}: ", mistake.line)) && ContainsSubstring(mistake.message));
  }
}

TEST_CASE("a key that is unknown, missing or out of place is refused") {
  check_mistakes({
      {"model:", "modle:", 1, "Did you mean 'model'?"},
      {"batch_size", "Batch-Size", 6, "'data.batch-size', set to '16'. Did you mean 'batch_size'?"},
      {"batch_size", "shuffle", 6, "'16'. The keys here are: root, train, val"},
      {"  batch_size", "batch_size", 6, "It belongs in data."},
      {"steps: 7", "steps:7", 14, "a colon and a space"},
      {"  root: images\n", "", 4, "data.root is missing"},
      {"  name: mobilenet_v2\n  weights: hf:Owner/Name\n", "", 1,
       "model.name is missing. It must be one of: mobilenet_v2"},
      {"16", "16\n  root: other", 7, "duplicate key 'root', which is also set at r.yaml:5"},
      {"16", "16\n  ROOT: other", 7, "duplicate key 'root'"},
      {"16", "16\n  global_batch_size: 64", 6, "global_batch_size is set too, to '64' at r.yaml:7"},
      {"adam", "{momentum: 0.5, name: adam}", 12, "adam has no such key; it is for sgd, rmsprop"},
      {"cosine", "cosine, gamma: 0.5", 13, "cosine has no such key"},
  });
  CHECK_THAT(refusal(""), ContainsSubstring("model.name is missing"));
  CHECK_THAT(refusal("model: {name: resnet18}\ndata: {root: x}"),
             ContainsSubstring("phases is missing"));
}

TEST_CASE("a value of the wrong type or out of range is refused") {
  check_mistakes({
      {"16", "many", 6, "data.batch_size is 'many'. It must be a whole number from 1 to 1000000"},
      {"16", "0", 6, "is '0'"},
      {"16", "1.5", 6, "is '1.5'"},
      {"16", "1.000", 6, "is '1.000'"},
      {"16", "[16]", 6, "is [16]"},
      {"16", "", 6, "is empty"},
      {"seed: 3", "seed: 99999999999999999999", 16, "a whole number"},
      {"images", "{a: b}", 5, "data.root is {a: b}. It must be a path"},
      {"mobilenet_v2", "mobilenetv2", 2, "Did you mean 'mobilenet_v2'?"},
      {"1.0e-4", "-1", 11, "phases.1.lr is '-1'. It must be a number, at least 0"},
      {"1.0e-4", "nan", 11, "is 'nan'"},
      {"1.0e-4", "inf", 11, "is 'inf'"},
      {"1.0e-4", "1e999", 11, "is '1e999'"},
      {"adam", "", 12, "one of: sgd, adam, adamw, rmsprop"},
      {"adam", "[adam]", 12, "It must be a map"},
      {"16", "16\n  crop_scale: [1, 0.5]", 7, "[least, most]"},
      {"16", "16\n  mean: [123, 116, 103]", 7, "at most 1"},
      {"16", "16\n  std: [0.5, 0.5]", 7, "a number for each channel"},
      {"seed: 3", "training: {sync_bn: maybe}", 16, "true or false"},
      {"seed: 3", "runtime: fast", 16, "runtime is 'fast'. It must be a map"},
  });
}

TEST_CASE("phases that cannot run are refused") {
  check_mistakes({
      {"kind: freeze_bn", "kind: float", 14, "'float', which cannot follow 'qat'"},
      {"kind: freeze_bn", "kind: qat", 14, "at most once each"},
      {"kind: freeze_bn, ", "", 14, "phases.2.kind is missing"},
      {", steps: 7", "", 14, "phases.2 has no length"},
      {"steps: 7", "steps: 7, epochs: 1", 14, "Keep only one"},
      {"adam", "{name: sgd, momentum: 0, nesterov: true}", 12, "With nesterov"},
      {"cosine", "multistep", 13, "milestones is missing"},
      {"cosine", "multistep, milestones: [3, 2]", 13, "increasing"},
      {"cosine", "cosine, min_lr: 5e-5", 15, "at least its schedule's min_lr"},
  });
}

TEST_CASE("a slip in the YAML is named for what it is") {
  check_mistakes({
      {"  batch_size", "\tbatch_size", 6, "indented with a tab"},
      {"  batch_size", "\u00a0\u00a0batch_size", 6, "no-break space"},
      {"name: ", "name:\u00a0", 2, "no-break space"},
      {"model:", "```yaml\nmodel:", 1, "Markdown code fence"},
      {"1.0e-4", "0,0001", 11, "is '0,0001'. Write numbers with a decimal point"},
      {"0.05", "0,05", 8, "lr is '0,05'. Write numbers with a decimal point"},
      {"16", "16\n  mean: [0,5, 0,5, 0,5]", 7, "decimal point"},
      {"  batch_size", "    batch_size", 6, "not valid YAML"},
      {"seed: 3", "seed: [3", 16, "not valid YAML"},
      {"seed: 3", "---\nseed: 3", 17, "a second YAML document"},
      {"seed: 3", "seed: &loop [*loop]", 16, "an alias contains itself"},
      {"seed: 3",
       "seed: [&a [0,0,0,0,0,0], &b [*a,*a,*a,*a,*a,*a], &c [*b,*b,*b,*b,*b,*b], "
       "&d [*c,*c,*c,*c,*c,*c], [*d,*d,*d,*d,*d,*d]]",
       16, "aliases expand to more than"},
      {"seed: 3", "seed: \x01", 16, "this is not text"},
  });
  CHECK_THAT(refusal("- a\n- b"), ContainsSubstring("the recipe is [a, b]"));
  CHECK_THAT(refusal(", a"), ContainsSubstring("r.yaml:1: "));
}

TEST_CASE("a recipe past the limits is refused") {
  std::string keys;
  for (int key = 0; key <= 1000; ++key) keys += fmt::format("k{}: 0, ", key);
  const auto nested = [](const std::string& core) {
    return std::string(20, '[') + core + std::string(20, ']');
  };
  check_mistakes({
      {"seed: 3", "seed: " + nested(nested("0")), 16, "nested more than 32 deep"},
      {"seed: 3", "seed: [&a " + nested("0") + ", " + nested("*a") + "]", 16, "nested more than"},
      {"seed: 3", "seed: {" + keys + "}", 16, "more than 1000 keys"},
      {"seed: 3", "seed: [&a " + std::string(400'000, 'x') + ", *a, *a, *a]", 16, "aliases expand"},
  });
  CHECK_THAT(refusal(std::string(1'000'001, '#')), ContainsSubstring("larger than 1000000 bytes"));
}

TEST_CASE("a mistyped recipe is read or refused with its place, and nothing else") {
  constexpr std::string_view kTyped = " \n\t:,-.[]{}&*#'\"!|>?0e~";
  Random random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    std::string text(testing::kSampleRecipe);
    for (int64_t edits = 1 + random.below(3); edits > 0; --edits) {
      const int64_t at = random.below(std::ssize(text));
      const int64_t removed = random.below(3);
      text.replace(at, removed, 1, kTyped[random.below(std::ssize(kTyped))]);
    }
    CAPTURE(text);
    REQUIRE_THAT(refusal(text), StartsWith("r.yaml:") || StartsWith("(accepted)"));
  }
}

}  // namespace
}  // namespace qat
