#include "core/kernels/cpu/cpu_kernels.h"

#include <ATen/Parallel.h>
#include <ATen/ops/randint.h>

#include <catch2/catch_test_macros.hpp>

#include "core/base/random.h"
#include "core/kernels/dense_kernels.h"
#include "core/ops/make_operator.h"
#include "core/selfcheck/check_scene.h"

namespace qat {
namespace {

const std::vector<std::string> kNone;

std::vector<std::string> mismatches(Kernels& kernels, const std::vector<CheckSize>& sizes) {
  return all_mismatches(check_kernels(kernels, at::kCPU, ElementType::kFloat32, sizes));
}

TEST_CASE("every instruction set that this CPU runs matches the reference") {
  for (int level = 0; level <= static_cast<int>(best_instruction_set()); ++level) {
    const auto instructions = static_cast<InstructionSet>(level);
    CAPTURE(name_of(instructions));
    CHECK(mismatches(*make_cpu_kernels(instructions), thorough_check_sizes()) == kNone);
  }
}

TEST_CASE("random sizes match the reference") {
  Random random(7);
  std::vector<CheckSize> sizes(10);
  for (CheckSize& size : sizes) {
    size = {static_cast<int32_t>(1 + random.below(300)), 1 + random.below(900)};
  }
  CHECK(mismatches(*make_cpu_kernels(), sizes) == kNone);
}

std::vector<at::Tensor> convolved(const op::Conv& conv, const std::vector<at::Tensor>& operands,
                                  Kernels* kernels) {
  const at::Tensor weights = operands[1].permute({0, 3, 1, 2});
  const auto convolution = make_operator(conv, {.parameters = {weights}, .kernels = kernels});
  const std::vector<Operand> inputs = {{operands[0]}};
  const Gradients gradients = convolution->backward(operands[2], inputs, {});
  return {convolution->forward(inputs, {}).result, gradients.inputs[0], gradients.parameters[0]};
}

TEST_CASE("a strided 1x1 layer of few channels has the gradients of a matrix product") {
  for (const int64_t channels : {2, 3, 7, 12}) {
    CAPTURE(channels);
    const std::vector operands = {at::randint(-4, 5, {12, 64, 63, channels}, at::kFloat),
                                  at::randint(-4, 5, {48, 1, 1, channels}, at::kFloat),
                                  at::randint(-4, 5, {12, 32, 32, 48}, at::kFloat)};
    const auto strided = [](const at::Tensor& map) {
      return map.slice(1, 0, 64, 2).slice(2, 0, 64, 2);
    };
    const at::Tensor of_input = operands[0].new_zeros(operands[0].sizes());
    strided(of_input).copy_(operands[2].matmul(operands[1].flatten(1)));
    const at::Tensor of_weights =
        operands[2].flatten(0, 2).t().mm(strided(operands[0]).flatten(0, 2));
    const std::vector<at::Tensor> ours = convolved({{48}, square_window(1, 2)}, operands, nullptr);
    CHECK(ours[1].equal(of_input));
    CHECK(ours[2].flatten(1).equal(of_weights));
  }
}

TEST_CASE("dense layers of many tasks give libtorch's sums, and the same bits on any threads") {
  Random random(11);
  const auto between = [&](int64_t low, int64_t high) {
    return low + random.below(high - low + 1);
  };
  for (int trial = 0; trial < 12; ++trial) {
    const int64_t side = trial % 2 == 0 ? 3 : 1;
    const int64_t most = side == 3 ? 140 : 600;
    const DenseShape shape = {between(6, 8),     between(14, 19),   between(14, 23),
                              between(32, most), between(32, most), side};
    CAPTURE(shape.images, shape.height, shape.width, shape.inputs, shape.outputs, side);
    const auto kernels =
        make_cpu_kernels(std::min(static_cast<InstructionSet>(trial % 3), best_instruction_set()));
    REQUIRE(kernels->dense()->takes(shape, true));
    const op::Conv conv = {{shape.outputs}, square_window(side, 1, side / 2)};
    const auto integers = [](at::IntArrayRef sizes) {
      return at::randint(-4, 5, sizes, at::kFloat);
    };
    const std::vector operands = {
        integers({shape.images, shape.height, shape.width, shape.inputs}),
        integers({shape.outputs, side, side, shape.inputs}),
        integers({shape.images, shape.height, shape.width, shape.outputs})};
    const auto are_equal = [](const at::Tensor& a, const at::Tensor& b) { return a.equal(b); };
    CHECK(std::ranges::equal(convolved(conv, operands, kernels.get()),
                             convolved(conv, operands, nullptr), are_equal));

    for (const at::Tensor& operand : operands) operand.div_(7);
    const auto on_threads = [&](int threads) {
      at::set_num_threads(threads);
      return convolved(conv, operands, kernels.get());
    };
    CHECK(std::ranges::equal(on_threads(3), on_threads(1), are_equal));
  }
}

// Right, but for a ReLU6 that does not clip.
class SlightlyWrong final : public Kernels {
 public:
  void forward(const Epilogue& epilogue, void* output) override {
    Epilogue changed = epilogue;
    if (changed.activation == Activation::kRelu6) changed.activation = Activation::kRelu;
    right_->forward(changed, output);
  }
  void stage_weights(const ModelView& model, Mode mode) override {
    right_->stage_weights(model, mode);
  }
  void normalize(const Epilogue& epilogue, const BatchStatistics& norm,
                 const SumExchange& exchange) override {
    right_->normalize(epilogue, norm, exchange);
  }
  // And these do nothing at all.
  void backward(const Epilogue&, const OutputGradient&, const BatchStatistics*,
                const SumExchange&) override {}
  void collect_gradients(const ModelView&, Mode, int, std::span<const void* const>, bool) override {
  }
  void update_parameters(const ParameterUpdate&) override {}
  void update_statistics(const ModelView&, const StatisticsUpdate&) override {}
  void fit_weight_scales(const ModelView&, bool) override {}
  void count_values(const Epilogue&, const Sample&) override {}
  void soften_gradient(const Epilogue&, void*) override {}
  void sum_range_gradients(const Epilogue&, const void*) override {}
  void fit_grids(const ValueRange*, const Scheme*, Grid*, int) override {}
  void dampen_oscillations(const ModelView&, Mode, const float*) override {}
  void freeze_oscillations(const ModelView&, Mode, const Oscillations&) override {}

 private:
  std::unique_ptr<Kernels> right_ = make_cpu_kernels();
};

TEST_CASE("the start-up check names the kernels that are wrong, and only those") {
  SlightlyWrong kernels;
  for (const CheckResult& result :
       check_kernels(kernels, at::kCPU, ElementType::kFloat32, brief_check_sizes())) {
    CAPTURE(result.kernel);
    CHECK(result.mismatches.empty() ==
          (result.kernel == "stage_weights" || result.kernel == "normalize"));
  }
}

TEST_CASE("sums do not depend on the number of threads") {
  const auto gains = [](int threads) {
    at::set_num_threads(threads);
    CheckScene scene({24, 40000}, ElementType::kFloat32, at::kCPU);
    Epilogue epilogue = scene.make_epilogue(false, false, Activation::kNone);
    epilogue.convolution = scene.normal_floats("convolution", {40000, 24}).data_ptr();
    make_cpu_kernels()->normalize(epilogue, {1e-5F, 40000, 1}, {});
    return scene.tensors().at("gain").clone();
  };
  CHECK(gains(3).equal(gains(1)));
}

}  // namespace
}  // namespace qat
