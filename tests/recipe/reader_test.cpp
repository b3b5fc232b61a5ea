#include <catch2/catch_test_macros.hpp>
#include <cstdlib>

#include "core/base/files.h"
#include "tests/recipe/sample_recipe.h"
#include "tests/support/temporary_folder.h"

namespace qat {
namespace {

using testing::kSampleRecipe;
using testing::sample_recipe;
using testing::sample_text_with;

TEST_CASE("a file is read, with defaults and with the origin of each value") {
  const testing::TemporaryFolder folder;
  write_file_atomically(folder / "r.yaml", kSampleRecipe);
  const Recipe recipe = load_recipe(folder / "r.yaml", {"data.image_size=28"});
  CHECK(recipe.model.name == "mobilenet_v2");
  CHECK(recipe.model.weights.string() == "hf:Owner/Name");
  CHECK(recipe.data.root == "images");
  CHECK(recipe.data.batch_size == 16);
  CHECK(recipe.data.preprocessing.resize_size == square(32));
  CHECK(recipe.seed == 3);
  CHECK(recipe.output == "runs/mobilenet_v2");
  CHECK(recipe.origins.at("data.root") == (folder / "r.yaml:5").string());
  CHECK(recipe.origins.at("data.image_size") == "--set data.image_size=28");
  CHECK_FALSE(recipe.origins.contains("output"));
  CHECK_THROWS_AS(load_recipe(folder / "missing.yaml"), InputError);
}

TEST_CASE("a phase inherits what it does not set") {
  const std::vector<Phase> phases = sample_recipe().phases;
  REQUIRE(phases.size() == 4);
  CHECK((phases[0].starts_optimizer && phases[0].starts_schedule));
  CHECK((phases[1].starts_optimizer && phases[1].starts_schedule));
  CHECK((!phases[2].starts_optimizer && !phases[2].starts_schedule));
  CHECK((!phases[3].starts_optimizer && phases[3].starts_schedule));
  CHECK(name_of(phases[2].kind) == "freeze_bn");
  CHECK((phases[2].epochs == 0 && phases[2].steps == 7));
  CHECK((phases[3].epochs == 5 && phases[3].steps == 0));
  CHECK(phases[2].lr == 1e-4);
  CHECK(phases[3].lr == 1e-5);
  CHECK(phases[3].optimizer.kind == OptimizerKind::kAdam);
  CHECK(phases[3].schedule.warmup_epochs == 0.5);
}

TEST_CASE("the default learning rate is that of the first phase's kind") {
  CHECK(sample_recipe({"phases=[{kind: qat, epochs: 1}]"}).phases[0].lr == 1e-4);
  const Recipe both = sample_recipe({"phases=[{kind: float, epochs: 1}, {kind: qat, epochs: 1}]"});
  CHECK(both.phases[1].lr == 0.01);
  CHECK_FALSE(both.phases[1].starts_schedule);
}

TEST_CASE("a name brings its defaults, and a map without one edits what is inherited") {
  const Recipe recipe =
      sample_recipe({"phases.2.optimizer={beta1: 0.5}", "phases.2.schedule=exponential",
                     "phases.3.optimizer=adam", "phases.3.schedule=step"});
  CHECK(recipe.phases[2].optimizer.kind == OptimizerKind::kAdam);
  CHECK(recipe.phases[2].optimizer.beta1 == 0.5);
  CHECK(recipe.phases[2].schedule.gamma == 0.98);
  CHECK(recipe.phases[2].schedule.warmup_epochs == 0);
  CHECK(recipe.phases[3].optimizer.beta1 == 0.9);
  CHECK(recipe.phases[3].schedule.gamma == 0.1);
}

TEST_CASE("other spellings give the same recipe") {
  const std::vector<std::pair<std::string_view, std::string_view>> spellings = {
      {"model:", "\xef\xbb\xbf---\nmodel:"},
      {"mobilenet_v2", "MobileNet_V2"},
      {"adam", "Adam"},
      {"data:\n  root", "Data:\n  ROOT"},
      {"seed: 3", "x-seed: &seed 3\nseed: *seed"},
      {"{kind: freeze_bn,", "{<<: {epochs: 9}, kind: freeze_bn,"},
      {"kind: qat", "kind: QAT"},
      {"1.0e-4", "1e-4"},
      {"0.05", "'+.05'"},
      {"16", "1.6E1"},
      {"16", "1_6\t# per process"},
      {"seed: 3", "seed: 3\ntraining:\n\t\n  # sync_bn: true"},
      {"seed: 3", "seed: 3\nruntime: {cuda_graph: Yes}\n---"},
      {"seed: 3", "seed: 3\nquantization: {target: ONNXRuntime}"},
  };
  for (const auto& [before, after] : spellings) {
    CAPTURE(after);
    CHECK(to_yaml(parse_recipe(sample_text_with(before, after), "r.yaml")) ==
          to_yaml(sample_recipe()));
  }
}

TEST_CASE("UTF-16 with CRLF keeps its characters and its line numbers") {
  const std::u16string text =
      u"\ufeffmodel: {name: resnet18}\r\nphases: [{kind: qat, steps: 1}]\r\n"
      u"data:\r\n  root: é猫🐈\r\n";
  for (const bool big_endian : {false, true}) {
    std::string bytes;
    for (const char16_t unit : text) {
      bytes += static_cast<char>(big_endian ? unit >> 8U : unit);
      bytes += static_cast<char>(big_endian ? unit : unit >> 8U);
    }
    for (const std::string& file : {bytes, bytes.substr(2)}) {
      const Recipe recipe = parse_recipe(file, "r.yaml");
      CHECK(recipe.data.root == "é猫🐈");
      CHECK(recipe.origins.at("data.root") == "r.yaml:4");
    }
  }
}

TEST_CASE("aliases and merge keys are copies, which an override changes one at a time") {
  const Recipe recipe = parse_recipe(R"(
model: {name: resnet18}
data: {root: images}
phases:
  - &first {kind: float, epochs: 2, optimizer: &sgd {name: sgd, momentum: 0.5}}
  - {kind: qat, <<: *first}
  - {kind: freeze_bn, epochs: 1, optimizer: *sgd}
)",
                                     "r.yaml", {"phases.0.optimizer.momentum=0.7"});
  CHECK(recipe.phases[0].optimizer.momentum == 0.7);
  CHECK(recipe.phases[1].kind == PhaseKind::kQat);
  CHECK(recipe.phases[1].epochs == 2);
  CHECK(recipe.phases[2].optimizer.momentum == 0.5);
}

TEST_CASE("a leading ~ is the home folder") {
  REQUIRE(setenv("HOME", "/home/ada", 1) == 0);
  const Recipe recipe = sample_recipe({"data.root=~/images", "model.weights=a/~/b", "output='~'"});
  CHECK(recipe.data.root == "/home/ada/images");
  CHECK(recipe.model.weights == "a/~/b");
  CHECK(recipe.output == "/home/ada");
}

TEST_CASE("environment variables in a path are expanded, once") {
  REQUIRE(setenv("QAT_DISK", "/mnt/a $HOME", 1) == 0);
  REQUIRE(setenv("QAT_EMPTY", "", 1) == 0);
  const std::vector<std::pair<std::string, std::string>> paths = {
      {"$QAT_DISK/x", "/mnt/a $HOME/x"},
      {"${QAT_DISK}_2", "/mnt/a $HOME_2"},
      {"${QAT_DISK:-other}", "/mnt/a $HOME"},
      {"${QAT_EMPTY:-$QAT_DISK/y}/x", "/mnt/a $HOME/y/x"},
      {"$$QAT_DISK/5$/$1", "$QAT_DISK/5$/$1"}};
  for (const auto& [typed, meant] : paths) {
    const Recipe recipe = sample_recipe({"Data.Root=" + typed});
    CHECK(recipe.data.root == meant);
    CHECK(parse_recipe(to_yaml(recipe), "again.yaml").data.root == meant);
  }
  CHECK(testing::refusal(kSampleRecipe, {"output=$QAT_EMPTY/run"}).find("QAT_EMPTY is not set") !=
        std::string::npos);

  const testing::TemporaryFolder folder;
  make_folder(folder / "$QAT_EMPTY");
  CHECK(sample_recipe({"output=" + (folder / "$QAT_EMPTY").string()}).output ==
        folder / "$QAT_EMPTY");
}

}  // namespace
}  // namespace qat
