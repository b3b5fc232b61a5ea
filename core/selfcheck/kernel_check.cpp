#include "core/selfcheck/kernel_check.h"

#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>
#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "core/kernels/dense_kernels.h"
#include "core/kernels/element_type.h"
#include "core/kernels/reference/reference_kernels.h"
#include "core/kernels/window_kernels.h"
#include "core/ops/make_operator.h"
#include "core/selfcheck/check_scene.h"

namespace qat {
namespace {

constexpr double kExact = 0;
constexpr double kFloatRounding = 2e-5;
// Curves are computed in another way, and backward keeps a rounded value between its two passes.
constexpr double kCurveRounding = 8 * kFloatRounding;
// Wider layers take no new paths, and are slow to emulate.
constexpr int32_t kMostChannelsForAllMethods = 300;
constexpr auto kModes =
    std::to_array<Mode>({{false, true}, {false, false}, {true, true}, {true, false}});
constexpr auto kCurves = std::to_array(
    {Activation::kHardSwish, Activation::kSilu, Activation::kHardSigmoid, Activation::kGelu,
     Activation::kLeakyRelu, Activation::kTanh, Activation::kSigmoid, Activation::kErfGelu});

// What a convolution is given. Halves are floats that it may round to bf16.
enum class Numbers : uint8_t { kFloats, kHalves, kSteps };

// Relative to each value plus the typical one, since sums cancel. NaN never agrees.
bool agrees(const at::Tensor& actual, const at::Tensor& expected, double tolerance) {
  if (actual.equal(expected)) return true;
  if (tolerance == kExact) return false;
  if (expected.scalar_type() == at::kBFloat16) tolerance *= 0x1p-7 / kFloatRounding;
  if (expected.scalar_type() == at::kHalf) tolerance *= 0x1p-10 / kFloatRounding;
  const at::Tensor wanted = expected.to(at::kDouble).cpu();
  const at::Tensor size = wanted.abs();
  const at::Tensor typical = size.masked_select(size.gt(0)).median().nan_to_num();
  const at::Tensor error = actual.to(at::kDouble).cpu().sub(wanted).abs();
  return error.le(size.add(typical).mul(tolerance)).all().item<bool>();
}

class Checker {
 public:
  using Call = std::function<void(Kernels&, CheckScene&)>;

  Checker(Kernels& candidate, c10::Device device, ElementType type)
      : candidate_(candidate), device_(device), type_(type) {}

  void check_size(CheckSize size) {
    size_ = size;
    check_forward();
    check_normalize();
    check_backward();
    check_curves();
    check_ranges();
    // The rows play no part in the kernels for weights.
    if (checked_channels_.insert(size.channels).second) {
      for (const QuantizationOptions& quantization : checked_quantizations()) {
        quantization_ = quantization;
        check_weights();
        check_oscillations();
        if (size.channels > kMostChannelsForAllMethods) break;
      }
      quantization_ = {};
      check_updates();
    }
    if (candidate_.windows() != nullptr) check_windows();
    if (candidate_.dense() != nullptr) check_dense();
  }

  [[nodiscard]] std::vector<CheckResult> results() const {
    std::vector<CheckResult> results;
    results.reserve(results_.size());
    for (const auto& [kernel, result] : results_) results.push_back(result);
    return results;
  }

 private:
  void compare(const std::string& kernel, const std::string& variant, double tolerance,
               const Call& call) {
    CheckScene actual(size_, type_, device_, quantization_);
    CheckScene expected(size_, type_, device_, quantization_);
    call(candidate_, actual);
    call(*make_reference_kernels(device_), expected);
    CheckResult& result = results_[kernel];
    result.kernel = kernel;
    ++result.comparisons;
    for (const auto& [name, tensor] : expected.tensors()) {
      if (agrees(actual.tensors().at(name), tensor, tolerance)) continue;
      result.mismatches.push_back(fmt::format("{} ({}; {} rows of {} channels, {}): wrong {}",
                                              kernel, variant, size_.rows, size_.channels,
                                              name_of(type_), name));
    }
  }

  // Stands in for a second rank that holds the same batch.
  [[nodiscard]] SumExchange doubling_exchange(CheckScene& scene) const {
    const at::Tensor sums =
        scene.keep("sums", at::tensor(0.0, at::kDouble).repeat(int64_t{2} * size_.channels));
    return {sums.data_ptr<double>(), [sums] { sums.mul_(2); }};
  }

  static Activation activation_of(int variant) { return static_cast<Activation>(variant % 3); }

  // Every other value then lies halfway between two codes.
  static void make_ties(Epilogue& epilogue, CheckScene& scene, Rounding rounding) {
    scene.tensors().at("gain").fill_(1);
    scene.tensors().at("shift").zero_();
    scene.tensors().at("grids").select(1, 0).fill_(1.0 / 8);
    epilogue.input_grid = nullptr;
    epilogue.rounding = rounding;
  }

  void check_forward() {
    for (int variant = 0; variant < 6; ++variant) {
      const bool quantize = variant % 4 < 2;
      const bool residual = variant % 2 == 1;
      compare("forward", fmt::format("quantize {}, residual {}", quantize, residual), kExact,
              [&](Kernels& kernels, CheckScene& scene) {
                Epilogue epilogue = scene.make_epilogue(quantize, residual, activation_of(variant));
                if (variant == 0) make_ties(epilogue, scene, Rounding::kHalfAway);
                if (variant == 4) make_ties(epilogue, scene, Rounding::kHalfUp);
                const at::Tensor output =
                    scene.exact_elements("output", {size_.rows, size_.channels});
                kernels.forward(epilogue, output.data_ptr());
                Operand again = {output};
                if (quantize && kernels.dense() != nullptr) {
                  epilogue.writes_steps = true;
                  again.stored = output.new_empty(output.sizes(), at::kShort);
                  kernels.forward(epilogue, again.stored.data_ptr());
                }
                scene.keep("output in steps", again.widened());
              });
    }
  }

  void check_normalize() {
    for (const int ranks : {1, 2}) {
      compare("normalize", fmt::format("{} ranks", ranks), kFloatRounding,
              [&](Kernels& kernels, CheckScene& scene) {
                const Epilogue epilogue = scene.make_epilogue(ranks == 1, false, Activation::kNone);
                // A mean that dwarfs the deviation, which plain float sums of squares get wrong.
                scene.tensors().at("convolution").add_(100);
                kernels.normalize(epilogue, {1e-3F, ranks * size_.rows, 0.25F},
                                  ranks > 1 ? doubling_exchange(scene) : SumExchange());
              });
    }
  }

  void check_backward() {
    for (int variant = 0; variant < 8; ++variant) {
      const bool residual = variant % 2 == 1;
      const bool branches = variant % 4 >= 2;
      const bool live = variant < 4;
      const int ranks = variant == 2 ? 2 : 1;
      compare(
          "backward", fmt::format("residual {}, branches {}, live {}", residual, branches, live),
          kFloatRounding, [&](Kernels& kernels, CheckScene& scene) {
            const Epilogue epilogue =
                scene.make_epilogue(variant != 3, residual, activation_of(variant + 1));
            const auto gradient = [&](const char* name) {
              return scene.exact_elements(name, {size_.rows, size_.channels});
            };
            const at::Tensor first = gradient("residual gradient");
            const BatchStatistics norm = {.total_rows = ranks * size_.rows};
            kernels.backward(
                epilogue, {first.data_ptr(), branches ? gradient("second").data_ptr() : nullptr},
                live ? &norm : nullptr, ranks > 1 ? doubling_exchange(scene) : SumExchange());
            // Without a residual it is scratch space.
            if (!residual) first.zero_();
          });
    }
  }

  void check_curves() {
    for (size_t variant = 0; variant < kCurves.size(); ++variant) {
      const bool live = variant % 4 < 2;
      compare(
          "forward and backward of curves", fmt::format("activation {}, live {}", variant, live),
          kCurveRounding, [&](Kernels& kernels, CheckScene& scene) {
            const std::array<int64_t, 2> shape = {size_.rows, size_.channels};
            const Epilogue epilogue = scene.make_epilogue(variant < 3, false, kCurves.at(variant));
            // A curve's terms are not exact, so their sums must not cancel.
            scene.tensors().at("convolution").abs_();
            scene.tensors().at("mean").abs_().neg_().sub_(1);
            scene.tensors().at("inverse deviation").div_(8);
            const at::Tensor gradient = scene.exact_elements("scratch", shape).abs_();
            kernels.forward(epilogue, scene.exact_elements("output", shape).data_ptr());
            const BatchStatistics norm = {.total_rows = 4 * size_.rows};
            kernels.backward(epilogue, {gradient.data_ptr()}, live ? &norm : nullptr, {});
            gradient.zero_();
          });
    }
  }

  void run_range_kernels(Kernels& kernels, CheckScene& scene, Epilogue epilogue) const {
    // Both are laid out as one row for the inner quantizer, and one for the output.
    const at::Tensor sums = scene.keep("range sums", at::tensor(1.0F).repeat({2, 3}));
    const at::Tensor counts = scene.keep("counts", at::tensor(1, at::kLong).repeat({2, kBins + 1}));
    // A power of two takes no value of a curve nearer to the edge of a bin.
    const float scale = epilogue.activation == Activation::kSilu ? 2 : 1;
    scene.model().output_scales().fill_(scale);
    scene.model().grids()[epilogue.output.grid - scene.view().grids][0].mul_(scale);
    const at::Tensor spans =
        scene.keep("spans", at::tensor({1.0F, scale}).outer(at::tensor({3.001F, 4.999F})));
    int row = 0;
    for (Quantizer* quantizer : {&epilogue.inner, &epilogue.output}) {
      if (quantizer->grid != nullptr) {
        quantizer->sums = static_cast<RangeSums*>(sums[row].data_ptr());
        quantizer->histogram = {counts[row].data_ptr<int64_t>(),
                                static_cast<ValueRange*>(spans[row].data_ptr())};
      }
      quantizer->clips_only = row++ == 1 && epilogue.residual == nullptr;
    }
    const auto images = static_cast<int32_t>(size_.rows % 10 == 0 ? 10 : 1);
    kernels.count_values(epilogue,
                         {images, static_cast<int32_t>(size_.rows / images * size_.channels), 7});
    // Of one sign, so that the sums do not cancel.
    const at::Tensor gradient =
        scene.exact_elements("gradient", {size_.rows, size_.channels}).abs_();
    kernels.sum_range_gradients(epilogue, gradient.data_ptr());
    kernels.soften_gradient(epilogue, gradient.data_ptr());
  }

  void check_ranges() {
    for (int variant = 0; variant < 4; ++variant) {
      const Activation activation = variant < 2 ? Activation::kRelu6 : kCurves.at(variant - 2);
      compare("count_values, sum_range_gradients and soften_gradient",
              fmt::format("variant {}", variant), kCurveRounding,
              [&](Kernels& kernels, CheckScene& scene) {
                run_range_kernels(kernels, scene,
                                  scene.make_epilogue(true, variant == 1, activation));
              });
    }
  }

  void check_oscillations() {
    compare(
        "dampen_oscillations and freeze_oscillations", quantization_.target, kFloatRounding,
        [&](Kernels& kernels, CheckScene& scene) {
          const int64_t count = scene.model().parameters().numel();
          const auto array = [&](const char* name) { return scene.exact_elements(name, {count}); };
          const auto floats = [&](const char* name, const at::Tensor& values) {
            return scene.keep(name, values.to(at::kFloat)).data_ptr<float>();
          };
          const float* settings = floats("settings", at::tensor({0.5F, 1.3F}));
          const at::Tensor verdict = scene.keep("verdict", at::tensor(1.0F).repeat(6));
          kernels.dampen_oscillations(scene.view(), {.quantize = true}, settings);
          kernels.freeze_oscillations(
              scene.view(), {.quantize = true},
              {floats("codes", array("codes").round()), floats("directions", array("directions")),
               floats("frequencies", array("frequencies").clamp(0, 2)),
               floats("means", array("means").floor()), settings + 1,
               static_cast<Verdict*>(verdict.data_ptr())});
        });
  }

  void check_weights() {
    for (const Mode mode : kModes) {
      const std::string variant = fmt::format("{}, quantize {}, live {}", quantization_.target,
                                              mode.quantize, mode.batch_statistics);
      compare("stage_weights", variant, kFloatRounding, [&](Kernels& kernels, CheckScene& scene) {
        kernels.stage_weights(scene.view(), mode);
      });
      compare(
          "collect_gradients", variant, kFloatRounding, [&](Kernels& kernels, CheckScene& scene) {
            const ModelView& view = scene.view();
            make_reference_kernels(device_)->stage_weights(view, mode);
            std::vector<const void*> gradients;
            for (const WeightLayer& layer : std::span(view.host_layers, view.layer_count)) {
              gradients.push_back(scene
                                      .exact_elements(fmt::format("gradient {}", gradients.size()),
                                                      {layer.channels, layer.fan_in})
                                      .data_ptr());
            }
            kernels.collect_gradients(view, mode, 1, std::span(gradients).subspan(1), false);
            kernels.collect_gradients(view, mode, 0, std::span(gradients).first(1), true);
          });
    }
    for (const bool frozen : {false, true}) {
      compare("fit_weight_scales", fmt::format("{}, frozen {}", quantization_.target, frozen),
              kFloatRounding, [&](Kernels& kernels, CheckScene& scene) {
                kernels.fit_weight_scales(scene.view(), frozen);
              });
    }
  }

  static void update(Kernels& kernels, CheckScene& scene, const OptimizerOptions& options,
                     float gradient_norm) {
    const int64_t count = scene.model().parameters().numel();
    const at::Tensor inputs = scene.keep("inputs", at::tensor({0.1F, gradient_norm, 1.0F}));
    const at::Tensor counters =
        scene.keep("counters", at::tensor({3.0F, 4.0F, kStepsToDoubleLossScale - 1}));
    const at::Tensor verdict = scene.keep("verdict", at::tensor(0.0F).repeat(6));
    const ParameterUpdate update = {
        .options = options,
        .clip_norm = options.nesterov ? 2.0F : 0.0F,
        .scales_loss = true,
        .count = count,
        .first_weight = count / 3,
        .parameters = scene.normal_floats("parameters", {count}).data_ptr<float>(),
        .gradients = scene.normal_floats("gradients", {count}).data_ptr<float>(),
        .first_moments = scene.normal_floats("first moments", {count}).data_ptr<float>(),
        .second_moments = scene.normal_floats("second moments", {count}).abs_().data_ptr<float>(),
        .learning_rate = inputs[0].data_ptr<float>(),
        .gradient_norm = inputs[1].data_ptr<float>(),
        .forward_checksum = inputs[2].data_ptr<float>(),
        .counters = static_cast<OptimizerCounters*>(counters.data_ptr()),
        .verdict = static_cast<Verdict*>(verdict.data_ptr())};
    kernels.update_parameters(update);
    const ModelView& view = scene.view();
    const at::Tensor rates = scene.normal_floats("rates", {view.quantizer_count}).sigmoid_();
    kernels.update_statistics(
        view, {.norms = true, .range_rates = rates.data_ptr<float>(), .verdict = update.verdict});
    kernels.fit_grids(view.ranges, &view.layers->scheme,
                      static_cast<Grid*>(scene.tensors().at("grids").data_ptr()), 1);
    // The rest is the fast kernels' own working.
    verdict.slice(0, 3).zero_();
  }

  void check_updates() {
    for (int variant = 0; variant < 6; ++variant) {
      const OptimizerOptions options = {.kind = static_cast<OptimizerKind>(variant % 4),
                                        .nesterov = variant == 4,
                                        .weight_decay = 0.05,
                                        .decay_norms_and_biases = variant % 2 == 1};
      compare("update_parameters and update_statistics", fmt::format("variant {}", variant),
              kFloatRounding, [&](Kernels& kernels, CheckScene& scene) {
                update(kernels, scene, options, variant == 5 ? kInfinity : 20.0F);
              });
    }
  }

  // Small integers, so that every sum is exact in any order, and pooling meets many ties.
  static void run_pooling(Kernels& kernels, CheckScene& scene, const Window& window,
                          at::IntArrayRef shape) {
    const at::Tensor input = scene.exact_elements("input", shape).round_();
    const std::array<Operand, 1> operands = {{{input}}};
    const auto pool = make_operator(op::MaxPool{window}, {.kernels = &kernels});
    const auto [maxima, saved, moments] = pool->forward(operands, {});
    const at::Tensor gradient = scene.exact_elements("gradient", maxima.sizes()).round_();
    scene.keep("maxima", maxima);
    scene.keep("input gradient", pool->backward(gradient, operands, saved).inputs[0]);
  }

  static void run_convolution(Kernels& kernels, CheckScene& scene, const op::Conv& conv,
                              at::IntArrayRef shape, bool wants_input, Numbers numbers) {
    const bool in_steps = numbers == Numbers::kSteps;
    // The reference works in fp32 on the CPU, where no algorithm is approximate.
    const auto operand = [&](const char* name, at::IntArrayRef sizes) {
      const at::Tensor integers = scene.exact_elements(name, sizes).round_();
      return kernels.windows() != nullptr ? integers : integers.to(at::kCPU, at::kFloat);
    };
    const auto keep = [&](const char* name, const at::Tensor& result) {
      scene.keep(name, result.to(scalar_type(scene.view().type)));
    };
    const int64_t side = conv.window.height.size;
    const at::Tensor input = operand("input", shape);
    const at::Tensor weights =
        operand("taps", {conv.weights.channels, side, side, shape[3] / conv.groups})
            .permute({0, 3, 1, 2});
    const std::array<Operand, 1> operands = {{{.stored = in_steps ? input.to(at::kShort) : input,
                                               .needs_gradient = wants_input,
                                               .is_on_bytes = in_steps,
                                               .may_round = numbers == Numbers::kHalves}}};
    const auto convolution = make_operator(
        conv, {.parameters = {in_steps ? weights.mul(kCodeUnit) : weights}, .kernels = &kernels});
    const auto [output, saved, moments] = convolution->forward(operands, {.moments = true});
    // Sums of squares round, so only whether they are close is exact.
    const at::Tensor rows = output.flatten(0, 2).to(at::kDouble);
    const at::Tensor sums = at::stack({rows.sum(0), rows.square().sum(0)});
    const bool close = !moments.defined() || agrees(moments, sums, kFloatRounding);
    scene.keep("moments", at::tensor(close ? 1 : 0));
    const Gradients gradients =
        convolution->backward(operand("gradient", output.sizes()), operands, {});
    keep("convolution", output);
    if (wants_input) keep("input gradient", gradients.inputs[0]);
    keep("weight gradient", gradients.parameters[0]);
  }

  // Maps from 1x1 up, of even and odd sides.
  [[nodiscard]] std::vector<int64_t> map_shape(int64_t channels) const {
    const int64_t height = size_.rows % 13 + (size_.rows % 13 == 0 ? 1 : 0);
    const int64_t width = std::min<int64_t>(size_.rows, 3 + size_.channels % 19);
    return {std::max<int64_t>(size_.rows / (height * width), 1), height, width, channels};
  }

  void compare_convolution(const char* kernel, const op::Conv& conv, int64_t inputs,
                           bool wants_input, Numbers numbers = Numbers::kFloats) {
    const std::vector<int64_t> shape = map_shape(inputs);
    const Axis& axis = conv.window.height;
    compare(kernel,
            fmt::format("{0}x{0} on {1}x{2}x{3}, stride {4}, numbers {5}", axis.size, shape[1],
                        shape[2], inputs, axis.stride, static_cast<int>(numbers)),
            kExact, [&](Kernels& kernels, CheckScene& scene) {
              run_convolution(kernels, scene, conv, shape, wants_input, numbers);
            });
  }

  void check_windows() {
    const auto takes = [&](int32_t channels, int32_t side) {
      return candidate_.windows()->takes({type_, 1, 1, 1, channels, 1, side});
    };
    int32_t channels = size_.channels;
    if (!takes(channels, 3)) channels = (channels + 3) / 4 * 4;
    for (const int64_t stride : {1, 2}) {
      compare("max_pool", fmt::format("stride {}", stride), kExact,
              [&](Kernels& kernels, CheckScene& scene) {
                run_pooling(kernels, scene, square_window(3, stride, 1), map_shape(channels));
              });
      for (const int32_t side : {3, 5, 7}) {
        if (!takes(channels, side) || (side == 7 && stride > 1)) continue;
        const op::Conv conv = {{channels}, square_window(side, stride, side / 2), channels};
        compare_convolution("depthwise", conv, channels, true);
        if (candidate_.dense() != nullptr)
          compare_convolution("depthwise", conv, channels, true, Numbers::kSteps);
      }
    }
  }

  void check_dense() {
    const int64_t other = size_.rows % 97 + 4;
    const auto conv = [](int64_t outputs, int64_t side, int64_t stride) {
      return op::Conv{{outputs}, square_window(side, stride, side / 2)};
    };
    for (const Numbers numbers : {Numbers::kFloats, Numbers::kSteps}) {
      compare_convolution("dense", conv(size_.channels, 1, 1), other, true, numbers);
      compare_convolution("dense", conv(other, 1, 1), size_.channels, true, numbers);
      compare_convolution("dense", conv(other, 3, 1), 1 + size_.channels % 4, false, numbers);
      compare_convolution("dense", conv(other, 7, 2), 3, false, numbers);
    }
    const int64_t inputs = 32 + size_.channels % 50;
    const std::vector<int64_t> map = map_shape(inputs);
    for (const int64_t stride : {1, 2}) {
      compare_convolution("dense", conv(32 + other, 3, stride), inputs, true, Numbers::kSteps);
    }
    compare_convolution("dense", conv(48 + other, 3, 2), inputs, true, Numbers::kHalves);
    if (candidate_.dense()->takes({map[0], map[1], map[2], inputs, 32 + other, 3}, true)) {
      compare_convolution("dense", conv(32 + other, 3, 1), inputs, true);
    }
  }

  Kernels& candidate_;
  c10::Device device_;
  ElementType type_;
  CheckSize size_;
  QuantizationOptions quantization_;
  std::set<int32_t> checked_channels_;
  std::map<std::string, CheckResult> results_;
};

}  // namespace

std::vector<CheckSize> brief_check_sizes() { return {{17, 50}, {144, 300}}; }

std::vector<CheckSize> thorough_check_sizes() {
  return {{1, 1},    {1, 1031},  {3, 1},     {3, 999},  {8, 257},  {17, 2},
          {17, 515}, {24, 6001}, {144, 300}, {264, 67}, {1280, 1}, {1280, 131}};
}

std::vector<CheckResult> check_kernels(Kernels& candidate, c10::Device device, ElementType type,
                                       const std::vector<CheckSize>& sizes) {
  Checker checker(candidate, device, type);
  for (const CheckSize size : sizes) checker.check_size(size);
  return checker.results();
}

std::vector<std::string> all_mismatches(const std::vector<CheckResult>& results) {
  std::vector<std::string> mismatches;
  for (const CheckResult& result : results) {
    std::ranges::copy(result.mismatches, std::back_inserter(mismatches));
  }
  return mismatches;
}

}  // namespace qat
