#include <ATen/ops/tensor.h>
#include <sys/resource.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>

#include "core/base/median.h"
#include "core/recipe/recipe_file.h"
#include "core/run/evaluation/validation.h"
#include "core/run/machine.h"
#include "core/run/step_meter.h"
#include "core/run/storage/resume.h"
#include "tests/support/small_run.h"

namespace qat::testing {
namespace {

// Records the collectives of a step.
class CountingGroup final : public Group {
 public:
  [[nodiscard]] int rank() const override { return 0; }
  [[nodiscard]] int size() const override { return 1; }
  Pending start_all_reduce(const at::Tensor& /*tensor*/, Reduction /*reduction*/) override {
    ++started;
    return [this] { started_before_first_wait = std::min(started_before_first_wait, started); };
  }
  std::string broadcast(std::string bytes) override { return bytes; }
  std::vector<std::string> all_gather(std::string_view bytes) override {
    return {std::string(bytes)};
  }

  size_t started = 0;
  size_t started_before_first_wait = SIZE_MAX;
};

// Rank 0 of two, where rank 1 answers each gather with what rank 0 sent in the one before.
class EchoingGroup final : public Group {
 public:
  [[nodiscard]] int rank() const override { return 0; }
  [[nodiscard]] int size() const override { return 2; }
  Pending start_all_reduce(const at::Tensor& /*tensor*/, Reduction /*reduction*/) override {
    return [] {};
  }
  std::string broadcast(std::string bytes) override { return bytes; }
  std::vector<std::string> all_gather(std::string_view bytes) override {
    const std::string own(bytes);
    return {own, std::exchange(echo, own).value_or(own)};
  }

  std::optional<std::string> echo;
};

int64_t page_faults() {
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_minflt;
}

TEST_CASE("buckets cover the parameters once, and the last is small") {
  for (const std::string& name : model_names()) {
    const Model model = seeded_model(build_model(name, {}), at::kCPU);
    const std::vector<Bucket> buckets = plan_buckets(model);
    CAPTURE(name);
    int64_t end = model.parameters().numel();
    for (const Bucket& bucket : buckets) {
      CHECK(bucket.end == std::exchange(end, bucket.begin));
      CHECK(bucket.begin < bucket.end);
    }
    CHECK(end == 0);
    CHECK(10 * buckets.back().end < model.parameters().numel());
  }
}

TEST_CASE("a step takes a collective a bucket and two more, and waits for none until its end") {
  CountingGroup group;
  SmallRun run(build_model("mobilenet_v2", {}), group, {.accumulation = 2});
  run.begin(PhaseKind::kFloat, {});
  run.step(synthetic_input(4, square(32), kClasses, at::kCPU));
  CHECK(group.started == plan_buckets(run.model).size() + 2);
  CHECK(group.started_before_first_wait == group.started);
}

TEST_CASE("a step that is not finite changes nothing") {
  SingleProcess alone;
  const StepInput input = synthetic_input(4, square(16), kClasses, at::kCPU);
  SmallRun run(tiny_graph(), alone);
  run.begin(PhaseKind::kQat, input);
  run.model.state().at("head.bias")[0].fill_(kInfinity);
  NamedTensors before = snapshot(run.model.state());
  before.merge(snapshot(run.stepper.state()));

  CHECK(run.step(input).diverged);
  NamedTensors after = run.model.state();
  after.merge(run.stepper.state());
  // This one follows from the planted bias.
  after.erase("head.weight_scale");
  for (const auto& [name, tensor] : after) {
    CAPTURE(name);
    CHECK(tensor.equal(before.at(name)));
  }
}

TEST_CASE("ranks whose states differ in one bit are told where") {
  EchoingGroup group;
  const Model model = seeded_model(tiny_graph(), at::kCPU);
  CHECK_NOTHROW(require_same_state(group, model.state(), 1));
  model.state().at("expand.output.scale").fill_(std::nextafter(1.0F, 2.0F));
  CHECK_THROWS_WITH(require_same_state(group, model.state(), 2),
                    Catch::Matchers::ContainsSubstring("expand.output.scale"));
}

TEST_CASE("if one rank's kernels fail their check, all take the reference ones") {
  EchoingGroup group;
  CHECK(set_up_machine({}, {}, at::kCPU, 1, group).fused);
  group.echo = "";
  CHECK_FALSE(set_up_machine({}, {}, at::kCPU, 1, group).fused);
}

TEST_CASE("steady steps reuse their memory") {
  prepare_device(at::kCPU, {});
  SingleProcess alone;
  // The first layer's output alone is 4,096 pages.
  const StepInput input = synthetic_input(16, square(128), kClasses, at::kCPU);
  SmallRun run(tiny_graph(), alone);
  run.begin(PhaseKind::kQat, input);
  std::vector<double> faults;
  for (int step = 0; step < 11; ++step) {
    const int64_t before = page_faults();
    run.step(input);
    faults.push_back(static_cast<double>(page_faults() - before));
  }
  CHECK(median(faults) < 100);
}

// As if `plan` had been made by a version with other defaults.
Plan plan_with(const Recipe& given, const std::vector<std::string>& old_defaults) {
  return {.recipe = to_yaml(parse_recipe(to_yaml(given), "old", old_defaults)),
          .given_keys = keys_given_in(given)};
}

TEST_CASE("a resume follows its plan where the recipe leaves a key open") {
  const std::string text = "model: {name: resnet18, weights: w.pt}\ndata: {root: d}\noutput: o\n";
  const auto resumed = [](const Recipe& now, const Plan& plan) {
    return to_yaml(follow_plan(now, now, plan));
  };

  const Recipe by_default = parse_recipe(text, "recipe");
  const Plan other_training =
      plan_with(by_default, {"phases=[{kind: qat, epochs: 2}, {kind: freeze_bn, epochs: 1}]",
                             "distillation.share=0.5", "quantization.balance_rounding=false"});
  CHECK(resumed(by_default, other_training) == other_training.recipe);

  const Recipe listed = parse_recipe(text + "phases: [{kind: qat, epochs: 2}]", "recipe");
  const Plan other_rate = plan_with(listed, {"phases.0.lr=0.25"});
  CHECK(resumed(listed, other_rate) == other_rate.recipe);

  const auto refusal = Catch::Matchers::ContainsSubstring("holds another run");
  CHECK_THROWS_WITH(resumed(listed, other_training), refusal);
  CHECK_THROWS_WITH(resumed(by_default, other_rate), refusal);
  const Recipe amended = parse_recipe(text, "recipe", {"phases.0.kind=qat", "phases.0.epochs=2"});
  CHECK_THROWS_WITH(resumed(listed, plan_with(amended, {})), refusal);
  for (const char* change : {"phases.0.epochs=1", "phases.0.steps=300", "phases.0.lr=0.5",
                             "training.label_smoothing=0.1"}) {
    CHECK_THROWS_WITH(resumed(parse_recipe(to_yaml(listed), "recipe", {change}), other_rate),
                      refusal);
  }
}

TEST_CASE("ties go to the earlier class, and NaN is a miss") {
  const auto score = [](const std::vector<float>& logits, int64_t label) {
    const Score result = score_batch(at::tensor(logits).unsqueeze(0), at::tensor({label}));
    return std::pair(result.top1_hits == 1, result.top5_hits == 1);
  };
  const std::vector<float> equal(7, 1.0F);
  CHECK(score(equal, 0) == std::pair(true, true));
  CHECK(score(equal, 4) == std::pair(false, true));
  CHECK(score(equal, 5) == std::pair(false, false));
  CHECK(score({NAN, NAN}, 0) == std::pair(false, false));
}

TEST_CASE("a run counts as starved only if it keeps waiting for images") {
  const auto share = [](double first_wait_s, double later_wait_s, int steps) {
    StepMeter meter(steps, 8);
    for (int step = 0; step < steps; ++step) {
      meter.add_step(step == 0 ? first_wait_s : later_wait_s, 0.75);
    }
    return meter.starved_share();
  };
  CHECK(share(0, 0.25, 9) == 0.25);
  CHECK_FALSE(share(60, 0, 9));
  CHECK_FALSE(share(0, 0.25, 3));
  CHECK_FALSE(share(0, 0.05, 900));
}

}  // namespace
}  // namespace qat::testing
