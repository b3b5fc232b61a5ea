#include "core/quant/target.h"

#include <array>

#include "core/quant/named.h"

namespace qat {
namespace {

constexpr SpecDefaults kAffine = {};
constexpr SpecDefaults kSymmetric = {.symmetric = true};
constexpr SpecDefaults kPerChannel = {.symmetric = true, .per_channel = true};
constexpr SpecDefaults kPowerOfTwo = {.symmetric = true, .power_of_two = true};

constexpr SpecDefaults up_to_16_bits(SpecDefaults defaults) {
  defaults.max_bits = 16;
  return defaults;
}

// Its activations have 7 bits, so that no pair of products saturates 16.
constexpr Target x86(std::string_view name) {
  return {.name = name,
          .weights = kPerChannel,
          .activations = {.bits = 7},
          .coverage = {.pooling_keeps_grid = true},
          .backend = "pytorch"};
}

constexpr Target all_integer(std::string_view name, SpecDefaults activations, bool packs) {
  return {.name = name,
          .weights = kPerChannel,
          .activations = activations,
          .narrow_weights = true,
          .unsigned_after_relu = false,
          .wide_activations_are_symmetric = true,
          .takes_packed_weights = packs,
          .backend = name};
}

constexpr auto kTargets = std::to_array<Target>({
    // Without VNNI, x86 adds two uint8 x int8 products in 16 bits: 2 * 255 * 64 is the most that
    // fits. QGemm can give float logits, which spares them the ties of 256 levels.
    {.name = "onnxruntime",
     .weights = up_to_16_bits(kPerChannel),
     .activations = up_to_16_bits(kAffine),
     .narrow_weights = true,
     .dense_weight_limit = 64,
     .coverage = {.logits = false},
     .backend = "onnxruntime"},
    {.name = "onnxruntime_arm",
     .weights = up_to_16_bits(kPerChannel),
     .activations = up_to_16_bits(kAffine),
     .narrow_weights = true,
     .coverage = {.logits = false},
     .backend = "onnxruntime_arm"},
    all_integer("litert", kAffine, /*packs=*/false),
    all_integer("litert_micro", up_to_16_bits(kAffine), /*packs=*/true),
    all_integer("executorch", kAffine, /*packs=*/false),
    x86("x86"),
    x86("fbgemm"),
    {.name = "qnnpack",
     .weights = kSymmetric,
     .freedom = Freedom::kPerChannel,
     .coverage = {.pooling_keeps_grid = true},
     .backend = "pytorch"},
    // It adds the residual within the convolution, unless a quantizer stands between them.
    {.name = "tensorrt",
     .weights = kPerChannel,
     .activations = kSymmetric,
     .narrow_weights = true,
     .unsigned_after_relu = false,
     .takes_packed_weights = false,
     .numerics = {.bias_bits = 0},
     .coverage = {.before_add = false, .before_activation = false, .logits = false},
     .backend = "tensorrt"},
    {.name = "openvino",
     .weights = {.bits = 7, .symmetric = true, .per_channel = true},
     .activations = kSymmetric,
     .numerics = {.bias_bits = 0},
     .coverage = {.before_activation = false, .logits = false}},
    {.name = "snpe", .activations = up_to_16_bits(kAffine), .stream_bits = 16, .backend = "snpe"},
    {.name = "vitis",
     .weights = kPowerOfTwo,
     .activations = kPowerOfTwo,
     .quantizer = "tqt",
     .unsigned_after_relu = false,
     .numerics = {.rounding = Rounding::kHalfUp, .short_biases = true},
     .backend = "vitis"},
    {.name = "tidl",
     .weights = up_to_16_bits(kPowerOfTwo),
     .activations = up_to_16_bits(kPowerOfTwo),
     .quantizer = "pact2",
     .freedom = Freedom::kDepthwisePerChannel,
     .numerics = {.rounding = Rounding::kHalfUp,
                  .weight_rounding = Rounding::kHalfAway,
                  .bias_bits = 16,
                  .short_biases = true},
     .stream_bits = 16,
     .backend = "tidl"},
    {.name = "tengine", .backend = "tengine"},
    {.name = "ppl_w8a16",
     .activations = {.bits = 16, .max_bits = 16},
     .numerics = {.bias_bits = 0},
     .stream_bits = 16,
     .backend = "ppl"},
    // Its convolutions have no zero points.
    {.name = "ppl_cuda",
     .weights = kPerChannel,
     .activations = kSymmetric,
     .unsigned_after_relu = false,
     .numerics = {.bias_bits = 0},
     .backend = "ppl"},
    {.name = "academic",
     .weights = up_to_16_bits(kPerChannel),
     .activations = up_to_16_bits(kAffine),
     .freedom = Freedom::kAny,
     .ends_keep_8_bits = true,
     .numerics = {.bias_bits = 0, .folds_norm = false},
     .coverage = {false, false, false, false},
     .backend = "layer_table"},
    {.name = kCustomTarget,
     .weights = up_to_16_bits(kPerChannel),
     .activations = up_to_16_bits(kAffine),
     .freedom = Freedom::kAny,
     .least_narrow_bits = 0,
     .backend = "layer_table"},
});

}  // namespace

std::vector<std::string> target_names() { return names_in(kTargets); }

const Target& find_target(std::string_view name) { return row_named(kTargets, name, "target"); }

}  // namespace qat
