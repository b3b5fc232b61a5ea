#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <tuple>

#include "core/base/random.h"
#include "tests/recipe/sample_recipe.h"

namespace qat {
namespace {

using Catch::Matchers::ContainsSubstring;
using testing::sample_recipe;

// These list the fields by hand, so that they notice one that the schema forgets or binds wrongly.
auto fields_of(const Phase& phase) {
  const auto& [kind, epochs, steps, lr, optimizer, schedule, new_optimizer, new_schedule] = phase;
  return std::tuple(kind, epochs, steps, lr, new_optimizer, new_schedule, optimizer.kind,
                    optimizer.momentum, optimizer.nesterov, optimizer.beta1, optimizer.beta2,
                    optimizer.alpha, optimizer.eps, optimizer.weight_decay,
                    optimizer.decay_norms_and_biases, schedule.kind, schedule.gamma,
                    schedule.step_epochs, schedule.milestones, schedule.min_lr,
                    schedule.warmup_epochs, schedule.warmup_factor);
}

bool same_phases(const Recipe& left, const Recipe& right) {
  return std::ranges::equal(left.phases, right.phases, {}, fields_of, fields_of);
}

std::string random_phase(std::string_view kind, Random& random) {
  const auto pick = [&](const std::vector<std::string>& choices) {
    return choices[random.below(std::ssize(choices))];
  };
  const double value = std::exp(random.uniform(-30, -1));
  const std::string length = pick({"epochs: 2", "steps: 3"});
  const std::string lr = pick({"", fmt::format(", lr: {}", value)});
  const std::string optimizer =
      pick({"", "", ", optimizer: adamw", ", optimizer: {name: sgd, nesterov: true}",
            ", optimizer: {decay_norms_and_biases: false}",
            fmt::format(", optimizer: {{name: rmsprop, alpha: {0}, eps: {0}}}", value)});
  const std::string schedule =
      pick({"", "", ", schedule: exponential", ", schedule: {warmup_epochs: 1}",
            ", schedule: {name: step, step_epochs: 2.5}",
            fmt::format(", schedule: {{name: multistep, milestones: [{}, 3]}}", value)});
  return fmt::format("{{kind: {}, {}{}{}{}}},", kind, length, lr, optimizer, schedule);
}

TEST_CASE("any phases come back exactly from their YAML") {
  Random random(1);
  for (int trial = 0; trial < 200; ++trial) {
    std::string phases;
    for (const std::string_view kind : {"float", "qat", "freeze_bn"}) {
      if (random.below(3) != 0) phases += random_phase(kind, random);
    }
    phases += random_phase("freeze_ranges", random);
    CAPTURE(phases);
    const Recipe recipe = sample_recipe({"phases=[" + phases + "]"});
    const Recipe again = parse_recipe(to_yaml(recipe), "again.yaml");
    REQUIRE(same_phases(again, recipe));
    REQUIRE(settings_of(again) == settings_of(recipe));
  }
}

TEST_CASE("any path comes back exactly from its YAML") {
  Random random(2);
  std::vector<std::string> paths = {"null", " a: b #c ", "*x", "\"'\\", "1e3", "猫\r\n\t"};
  while (paths.size() < 200) {
    std::string& path = paths.emplace_back("/");
    while (path.size() < 12) path += static_cast<char>(1 + random.below(255));
  }
  for (const std::string& path : paths) {
    Recipe recipe = sample_recipe();
    recipe.model.weights = path;
    REQUIRE(parse_recipe(to_yaml(recipe), "again.yaml").model.weights.string() == path);
  }
}

TEST_CASE("each key reaches its own field and survives being written") {
  const Recipe recipe = parse_recipe(to_yaml(parse_recipe(R"(
model: {name: resnet34, stem: small}
data: {root: x, image_size: 2, resize_size: 3, interpolation: bicubic, mean: 0.1, std: 0.2,
       crop_scale: [0.3, 0.4], crop_ratio: [0.5, 0.6], flip_probability: 0.7,
       global_batch_size: 4, eval_batch_size: 5, workers: 6}
quantization: {calibration_images: 7, range_momentum: 0.8, full_range_weights: true}
training: {label_smoothing: 0.9, clip_grad_norm: 1.1, accumulation: 8, sync_bn: true,
           class_weights: [1, 2.5], patience: 11}
export: {input: uint8}
distillation: {share: 0.25, teacher: {name: resnet50}}
runtime: {precision: fp16, kernels: reference, threads: 9, cuda_graph: false, deterministic: true,
          log_every_steps: 10, checkpoint_every_s: 1.2, timeout_s: 1.3}
phases: [{kind: qat, steps: 1}]
seed: 9223372036854775807
output: y
)",
                                                          "r.yaml")),
                                     "again.yaml");
  const auto& [model, data, quantization, phases, training, distillation, exported, runtime, seed,
               output, origins] = recipe;
  CHECK((model.name == "resnet34" && model.weights.empty() && model.stem == Stem::kSmall));
  CHECK(
      (data.preprocessing.image_size == square(2) && data.preprocessing.resize_size == square(3)));
  CHECK(data.preprocessing.interpolation == Interpolation::kBicubic);
  CHECK((data.preprocessing.mean[2] == 0.1 && data.preprocessing.stddev[2] == 0.2));
  CHECK((data.augmentation.crop_scale[1] == 0.4 && data.augmentation.crop_ratio[0] == 0.5));
  CHECK(data.augmentation.flip_probability == 0.7);
  CHECK((data.global_batch_size == 4 && data.eval_batch_size == 5 && data.workers == 6));
  CHECK((quantization.calibration_images == 7 && quantization.range_momentum == 0.8));
  CHECK(quantization.full_range_weights);
  CHECK((distillation.share == 0.25 && distillation.teacher.value_or(model).name == "resnet50"));
  CHECK((training.label_smoothing == 0.9 && training.clip_grad_norm == 1.1));
  CHECK((training.accumulation == 8 && training.sync_bn));
  CHECK((training.class_weights.listed == std::vector{1.0, 2.5} && training.patience == 11));
  CHECK(exported.input == InputType::kUint8);
  CHECK((runtime.precision == Precision::kFp16 && runtime.kernels == KernelChoice::kReference));
  CHECK((runtime.threads == 9 && !runtime.cuda_graph && runtime.deterministic));
  CHECK((runtime.log_every_steps == 10 && runtime.checkpoint_every_s == 1.2));
  CHECK((runtime.timeout_s == 1.3 && seed == INT64_MAX && output == "y"));
}

TEST_CASE("rules and a custom target survive being written") {
  const Recipe recipe = sample_recipe(
      {"quantization={target: Custom, custom: {bias: int16, fold_bn: no}, quantizer: LSQ, "
       "activations: {bits: 32}, rules: [{exclude: yes}, {type: [Conv, linear], name: 'a: \"*', "
       "weights: {bits: 4, per_channel: false}, inputs: {observer: mse}, start_step: 7}]}"});
  const QuantizationOptions again = parse_recipe(to_yaml(recipe), "again.yaml").quantization;
  CHECK((again.custom.numerics.bias_bits == 16 && !again.custom.numerics.folds_norm));
  CHECK((again.quantizer == "lsq" && again.activations == QuantizerOptions{.bits = kFloatBits}));
  REQUIRE(again.rules.size() == 2);
  const Rule& rule = again.rules[1];
  CHECK((again.rules[0].exclude && !rule.exclude && rule.start_step == 7));
  CHECK(rule.types == std::vector<std::string>{"conv", "linear"});
  CHECK(rule.names == std::vector<std::string>{"a: \"*"});
  CHECK(rule.weights == QuantizerOptions{.bits = 4, .per_channel = false});
  CHECK(rule.inputs == QuantizerOptions{.observer = "mse"});
}

TEST_CASE("the YAML spells out defaults") {
  CHECK_THAT(to_yaml(sample_recipe()), ContainsSubstring("\n  resize_size: 256\n") &&
                                           ContainsSubstring("\n      eps: 1.0e-08\n") &&
                                           ContainsSubstring("\noutput: \"runs/mobilenet_v2\"\n"));
}

std::vector<RecipeSetting> shaping_settings(const std::vector<std::string>& overrides) {
  std::vector<RecipeSetting> settings = settings_of(sample_recipe(overrides));
  std::erase_if(settings, [](const RecipeSetting& setting) { return !setting.shapes_result; });
  return settings;
}

TEST_CASE("settings tell what shapes the result from what a resume may change") {
  const std::vector<RecipeSetting> original = shaping_settings({});
  CHECK(std::ranges::count(original, RecipeSetting{"phases.2.lr", "0.0001"}) == 1);
  CHECK(shaping_settings({"runtime.threads=3", "output=x", "data.root=y", "data.workers=2",
                          "data.eval_batch_size=9", "model.weights=z"}) == original);
  // The last two set what is inherited anyway, which restarts the optimizer or the schedule.
  for (const char* change : {"seed=4", "data.batch_size=8", "phases.qat.optimizer.eps=1e-7",
                             "phases.2.optimizer=adam", "phases.2.lr=1e-4"}) {
    CAPTURE(change);
    CHECK(shaping_settings({change}) != original);
  }
}

TEST_CASE("the reference has a row for every key") {
  const std::string reference = recipe_reference();
  for (const RecipeSetting& setting : settings_of(sample_recipe())) {
    if (!setting.key.starts_with("phases.")) {
      CHECK_THAT(reference, ContainsSubstring("\n| `" + setting.key + "` | "));
    }
  }
  CHECK_THAT(reference, ContainsSubstring("| `optimizer.nesterov` | `false` | true or false | "));
  CHECK_THAT(reference, ContainsSubstring("| `phases.N.kind` | required | "));
}

}  // namespace
}  // namespace qat
