#include "core/run/evaluation/answers.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "core/backends/backend.h"
#include "core/run/recorder.h"
#include "tests/data/image_files.h"
#include "tests/run/scores.h"
#include "tests/support/small_run.h"
#include "tests/support/temporary_folder.h"

namespace qat::testing {
namespace {

// One rank, which is sent `file` in place of what it wrote.
class SwappingGroup final : public Group {
 public:
  [[nodiscard]] int rank() const override { return 0; }
  [[nodiscard]] int size() const override { return 1; }
  Pending start_all_reduce(const at::Tensor& /*tensor*/, Reduction /*reduction*/) override {
    return [] {};
  }
  std::string broadcast(std::string /*bytes*/) override { return file; }
  std::vector<std::string> all_gather(std::string_view bytes) override {
    return {std::string(bytes)};
  }

  std::string file;
};

TEST_CASE("guessing is near chance and a working model is not, for any number of classes") {
  Random random(1);
  for (const int64_t classes : {2, 3, 10, 100, 1000}) {
    const auto any = [&](int64_t) { return random.below(classes); };
    const auto mostly_right = [&](int64_t label) { return random.below(2) == 0 ? label : any(0); };
    for (int trial = 0; trial < 20; ++trial) {
      CAPTURE(classes, trial);
      CHECK(is_near_chance(answers_of(500, any, any), classes));
      CHECK_FALSE(is_near_chance(answers_of(500, any, mostly_right), classes));
    }
  }
}

TEST_CASE("always naming the commonest class is near chance, however well it scores") {
  const auto rare_one = [](int64_t image) -> int64_t { return image % 20 == 0 ? 1 : 0; };
  CHECK(is_near_chance(answers_of(1000, rare_one, [](int64_t) { return int64_t{0}; }), 2));
  CHECK_FALSE(is_near_chance(answers_of(1000, rare_one, std::identity()), 2));
}

TEST_CASE("a good model is not near chance where one class has all or nearly all the images") {
  Random random(4);
  const auto good = [&](int64_t label) { return random.below(10) == 0 ? 1 - label : label; };
  const auto only_one = [](int64_t) { return int64_t{0}; };
  const auto very_rare = [](int64_t image) -> int64_t { return image % 100 == 0 ? 1 : 0; };
  CHECK_FALSE(is_near_chance(answers_of(200, only_one, good), 2));
  CHECK_FALSE(is_near_chance(answers_of(5000, very_rare, good), 2));
  CHECK(is_near_chance(answers_of(200, only_one, [](int64_t) { return int64_t{1}; }), 2));
}

TEST_CASE("a few images prove nothing") {
  const auto in_turn = [](int64_t image) { return image % 2; };
  const auto wrong = [](int64_t label) { return 1 - label; };
  CHECK_FALSE(is_near_chance(answers_of(8, in_turn, wrong), 2));
  CHECK(is_near_chance(answers_of(16, in_turn, wrong), 2));
}

TEST_CASE("of two equally good models, one is seldom clearly worse") {
  Random random(2);
  const auto label = [](int64_t) { return int64_t{0}; };
  const auto model = [&](int64_t misses_in_100) {
    return answers_of(
        500, label, [&](int64_t) -> int64_t { return random.below(100) < misses_in_100 ? 1 : 0; });
  };
  int equal = 0;
  int worse = 0;
  for (int trial = 0; trial < 400; ++trial) {
    equal += is_clearly_worse(model(20), model(20)) ? 1 : 0;
    worse += is_clearly_worse(model(35), model(20)) ? 1 : 0;
  }
  // Beyond two standard errors lie 2.3% of the trials.
  CHECK(equal <= 20);
  CHECK(worse >= 396);
}

TEST_CASE("a run fails if its file is not the model that it simulated") {
  const TemporaryFolder folder;
  Random random(3);
  ImageFolder images(folder.path());
  for (int index = 0; index < 4; ++index) {
    const std::string name = fmt::format("{}.ppm", index);
    write_image(folder.path() / name, noise_image({16, 16}, random));
    images.add(name, index);
  }
  SwappingGroup group;
  SmallRun small(tiny_graph(), group);
  small.begin(PhaseKind::kQat, synthetic_input(4, square(16), kClasses, at::kCPU));
  const Recipe recipe = {
      .data = {.preprocessing = {.image_size = square(16), .resize_size = square(16)}}};
  const ModelCard card = {.graph = small.model.graph(),
                          .class_names = Names(kClasses),
                          .preprocessing = recipe.data.preprocessing,
                          .target = "onnxruntime",
                          .placement = small.model.placement()};
  const Inputs inputs = {images, images, card};
  const RunIdentity identity;
  const Batching batching;
  const Machine machine = set_up_machine(recipe, {}, at::kCPU, 1, group);
  Console console(false);
  Progress progress = {.calibrated = true};
  Recorder recorder(
      {recipe, inputs, identity, batching, machine, small.model, group, console, nullptr},
      progress);
  const ScoredModel scored = recorder.score(small.model, Stage::kQat);

  IntegerModel exported = to_integer_model(small.model);
  group.file = backend_of(card.target).files_for(card, exported).front().bytes;
  CHECK_NOTHROW(recorder.record_epoch({}, scored, EpochEnd::kPhase));
  exported.nodes.back().biases[0] += 1;
  group.file = backend_of(card.target).files_for(card, exported).front().bytes;
  CHECK_THROWS_WITH(recorder.record_epoch({}, scored, EpochEnd::kPhase),
                    Catch::Matchers::ContainsSubstring("differ from the simulation's for 4 of 4"));
}

}  // namespace
}  // namespace qat::testing
