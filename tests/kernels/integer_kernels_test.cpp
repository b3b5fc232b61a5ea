// The CPU's convolutions of steps and of bf16, against libtorch in double.

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>

#include "core/base/random.h"
#include "core/deploy/simulation.h"
#include "core/kernels/cpu/cpu_kernels.h"
#include "core/kernels/dense_kernels.h"
#include "core/ops/make_operator.h"
#include "tests/support/small_run.h"

namespace qat::testing {
namespace {

struct Layer {
  int64_t stride;
  at::Tensor input;    // Both are whole steps, as floats,
  at::Tensor weights;  // with channels last.
  at::Tensor gradient;
  bool is_on_bytes = true;  // Otherwise it may be rounded.
};

// The output, and the gradients of the input and the weights. Without kernels, in double.
std::vector<at::Tensor> results_of(const Layer& layer, Kernels* kernels) {
  const at::ScalarType type = kernels != nullptr ? at::kFloat : at::kDouble;
  const int64_t side = layer.weights.size(1);
  const auto convolution =
      make_operator(op::Conv{{layer.weights.size(0)}, square_window(side, layer.stride, side / 2)},
                    {.parameters = {layer.weights.mul(kCodeUnit).to(type).permute({0, 3, 1, 2})},
                     .kernels = kernels});
  const std::vector<Operand> inputs = {{.stored = layer.input.mul(kCodeUnit).to(type),
                                        .is_on_bytes = layer.is_on_bytes,
                                        .may_round = !layer.is_on_bytes}};
  const Gradients gradients = convolution->backward(layer.gradient.to(type), inputs, {});
  return {convolution->forward(inputs, {}).result, gradients.inputs[0], gradients.parameters[0]};
}

Layer random_layer(const DenseShape& shape, int64_t input_zero = 200, int64_t weight_zero = 128) {
  const auto steps = [](at::IntArrayRef sizes, int64_t zero_point) {
    return at::randint(kMostSteps + 1, sizes, at::kFloat).sub_(zero_point);
  };
  return {shape.stride, steps({shape.images, shape.height, shape.width, shape.inputs}, input_zero),
          steps({shape.outputs, shape.size, shape.size, shape.inputs}, weight_zero),
          at::randn({shape.images, shape.output_height(), shape.output_width(), shape.outputs})};
}

std::unique_ptr<Kernels> each_vector_set(int trial) {
  const int count =
      static_cast<int>(std::min(best_instruction_set(), InstructionSet::kAvx512Vnni)) + 1;
  return make_cpu_kernels(static_cast<InstructionSet>(trial % count));
}

bool has_amx() { return best_instruction_set() == InstructionSet::kAmx; }

std::unique_ptr<Kernels> without_amx() {
  return make_cpu_kernels(std::min(best_instruction_set(), InstructionSet::kAvx512Vnni));
}

// Direct in place, Winograd's, and direct by patches.
const std::array<DenseShape, 3> kEachMethod = {
    {{3, 9, 9, 700, 900, 1, 1}, {8, 16, 15, 300, 500, 3, 1}, {3, 9, 10, 300, 900, 3, 2}}};

TEST_CASE("sums of steps are exact, and each channel's gradient has about 12 bits") {
  Random random(2);
  at::manual_seed(2);
  for (int trial = 0; trial < 40; ++trial) {
    const auto between = [&](int64_t low, int64_t high) {
      return low + random.below(high - low + 1);
    };
    const DenseShape shape = {
        between(1, 7),        between(1, 25),
        between(1, 25),       between(4, 130),
        between(4, 130),      1 + 2 * std::min<int64_t>(random.below(7), 1 + trial / 30),
        between(1, 5) / 4 + 1};
    CAPTURE(shape.images, shape.height, shape.width, shape.inputs, shape.outputs, shape.size,
            shape.stride);
    const Layer layer =
        random_layer(shape, between(0, 1) * between(0, 255), trial % 3 ? 128 : between(0, 255));
    // Long tails, and channels whose sizes are a million apart.
    layer.gradient.pow_(3).mul_(at::randn({shape.outputs}).mul_(4).exp_());
    const auto kernels = each_vector_set(trial);
    const std::vector<at::Tensor> expected = results_of(layer, nullptr);
    at::set_num_threads(1);
    const std::vector<at::Tensor> actual = results_of(layer, kernels.get());
    CHECK(actual[0].equal(expected[0].to(at::kFloat)));
    CHECK(relative_error(actual[1], expected[1]) < 0x1p-7);
    const auto row_norms = [](const at::Tensor& rows) {
      return rows.flatten(1).square().sum(1).sqrt();
    };
    CHECK(row_norms(actual[2].sub(expected[2])).div(row_norms(expected[2])).max().item<double>() <
          0x1p-8);
    at::set_num_threads(3);
    CHECK(std::ranges::equal(results_of(layer, kernels.get()), actual,
                             [](const at::Tensor& a, const at::Tensor& b) { return a.equal(b); }));
  }
}

// Only AMX rounds floats, so elsewhere this checks the other kernels once more.
TEST_CASE("products in bf16 are those of the rounded operands, in any window and on any threads") {
  Random random(3);
  at::manual_seed(3);
  const auto kernels = make_cpu_kernels();
  for (int trial = 0; trial < 40; ++trial) {
    const DenseShape shape = {1 + random.below(5),    1 + random.below(30),
                              1 + random.below(30),   1 + random.below(trial % 4 == 0 ? 15 : 200),
                              48 + random.below(200), 1 + 2 * random.below(trial % 4 == 0 ? 4 : 2),
                              1 + random.below(3)};
    CAPTURE(shape.images, shape.height, shape.width, shape.inputs, shape.outputs, shape.size,
            shape.stride);
    Layer layer = random_layer(shape, random.below(256));
    layer.gradient = layer.gradient.pow_(3).to(at::kBFloat16).to(at::kFloat);
    const std::vector<at::Tensor> expected = results_of(layer, nullptr);
    const std::vector<at::Tensor> of_steps = results_of(layer, kernels.get());
    CHECK(of_steps[0].equal(expected[0].to(at::kFloat)));
    layer.is_on_bytes = false;
    at::set_num_threads(1);
    const std::vector<at::Tensor> actual = results_of(layer, kernels.get());
    at::set_num_threads(3);
    const std::vector<at::Tensor> threaded = results_of(layer, kernels.get());
    for (size_t i = 0; i < actual.size(); ++i) {
      CHECK(relative_error(actual[i], expected[i]) < 1e-5);
      CHECK(relative_error(of_steps[i], expected[i]) < (has_amx() ? 1e-5 : 0x1p-7));
      CHECK((!has_amx() || threaded[i].equal(actual[i])));
    }
  }
}

TEST_CASE("the largest steps and gradients overflow no sum") {
  const Layer layer = random_layer(GENERATE(from_range(kEachMethod)));
  layer.input.fill_(-kMostSteps);
  layer.weights.fill_(GENERATE(kMostSteps, INT8_MIN));
  layer.gradient.fill_(GENERATE(1.9999999, -1.999, 1e-20));
  const std::vector<at::Tensor> expected = results_of(layer, nullptr);
  const std::vector<at::Tensor> actual = results_of(layer, without_amx().get());
  CHECK(actual[0].equal(expected[0].to(at::kFloat)));
  CHECK(results_of(layer, make_cpu_kernels().get())[0].equal(actual[0]));
  CHECK(relative_error(actual[1], expected[1]) < 0x1p-7);
  CHECK(relative_error(actual[2], expected[2]) < 0x1p-10);
}

TEST_CASE("a gradient that is not finite stays so") {
  const Layer layer = random_layer(GENERATE(from_range(kEachMethod)));
  layer.gradient[1][2][3][4].fill_(GENERATE(NAN, -kInfinity));
  const auto kernels = GENERATE(true, false) ? make_cpu_kernels() : without_amx();
  const std::vector<at::Tensor> actual = results_of(layer, kernels.get());
  CHECK(!actual[1].isfinite().all().item<bool>());
  CHECK(!actual[2].isfinite().all().item<bool>());
}

TEST_CASE("weights that are off their grid are multiplied as floats") {
  const Layer layer = random_layer(GENERATE(from_range(kEachMethod)));
  layer.weights[5].mul_(1e-4);
  const at::Tensor actual = results_of(layer, make_cpu_kernels().get())[0];
  CHECK(relative_error(actual.select(3, 5), results_of(layer, nullptr)[0].select(3, 5)) < 1e-5);
}

TEST_CASE("a step in integers has the loss of one in fp32, and nearly its gradients") {
  SingleProcess alone;
  const Graph graph = build_model(GENERATE("mobilenet_v3_small", "resnet18"),
                                  {.classes = kClasses, .image = {3, 64, 64}});
  const StepInput input = synthetic_input(8, square(64), kClasses, at::kCPU);
  // Statistics in double, since their rounding would flip codes.
  SmallRun floats(graph, alone, {.sync_bn = true});
  const bool in_bf16 = GENERATE(false, true) && has_amx();
  SmallRun integers(graph, alone, {.narrow_products = true, .sync_bn = true}, at::kCPU,
                    in_bf16 ? make_cpu_kernels() : without_amx());
  for (const PhaseKind kind : {PhaseKind::kQat, PhaseKind::kFreezeBn}) {
    floats.begin(kind, input);
    integers.begin(kind, input);
    copy_state(floats.model, integers.model);
    CHECK(integers.step(input).loss == floats.step(input).loss);
    const double error = relative_error(integers.stepper.gradients(), floats.stepper.gradients());
    CHECK(error > 0);
    CHECK(error < (in_bf16 ? 0x1p-6 : 0x1p-9));
  }
}

TEST_CASE("a float step in bf16 has nearly the gradients of one in fp32") {
  SingleProcess alone;
  Graph graph({3, 16, 16});
  append(graph, "stem", conv_norm({"stem_norm"}, 64, 7, 2, Activation::kRelu));
  append(graph, "wide", conv_norm({"wide_norm"}, 64, 3, 1, Activation::kRelu));
  append(graph, "mean", op::GlobalAveragePool());
  append(graph, "head", op::Linear{{.channels = kClasses}});
  const StepInput input = synthetic_input(16, square(16), kClasses, at::kCPU);
  SmallRun plain(graph, alone);
  SmallRun narrow(graph, alone, {.narrow_products = true});
  for (SmallRun* run : {&plain, &narrow}) {
    run->begin(PhaseKind::kFloat, input);
    run->step(input);
  }
  const double error = relative_error(narrow.stepper.gradients(), plain.stepper.gradients());
  CHECK((error > 0) == has_amx());
  CHECK(error < gradient_tolerance(ElementType::kBFloat16));
}

TEST_CASE("the simulation gives the same logits on our kernels as on libtorch's") {
  QuantizationOptions options = {.target = "custom", .activations = {.power_of_two = true}};
  options.weights.power_of_two = GENERATE(true, false);  // Powers of two make many ties.
  options.custom.numerics.rounding =
      GENERATE(Rounding::kHalfEven, Rounding::kHalfUp, Rounding::kHalfAway);
  SingleProcess alone;
  const StepInput input = synthetic_input(64, square(16), kClasses, at::kCPU);
  SmallRun run(tiny_graph(), alone, {.quantization = options});
  run.begin(PhaseKind::kQat, input);
  run.step(input);
  const auto values = [&](Kernels* kernels) {
    return Simulation(lower(to_integer_model(run.model)), exact_routine, {at::kCPU, kernels})
        .all_values(normalize_images(input.images, kNormalization));
  };
  CHECK(std::ranges::equal(values(run.kernels.get()), values(nullptr),
                           [](const at::Tensor& a, const at::Tensor& b) { return a.equal(b); }));
}

}  // namespace
}  // namespace qat::testing
