#pragma once

// What kernels are given. These are plain structs of pointers into the device's memory, so that the
// fast kernels compile without libtorch and a launch passes them by value.
//
// A quantized tensor is stored as (code - zero_point) * kCodeUnit. That is exact in bf16 and fp16,
// and its padding is a true zero. The scale is applied after the convolution, in fp32. Gradients
// are always those of the real values.

#include <cstdint>

#include "core/graph/activation.h"
#include "core/kernels/optimizer_options.h"
#include "core/quant/grid.h"

namespace qat {

// A power of two that gives codes the size of ordinary activations, which fp16's range needs.
inline constexpr float kCodeUnit = 1.0F / 64;

// Each layer's channels and weights start at a multiple of this, for 16-byte accesses.
inline constexpr int64_t kAlignment = 8;

enum class ElementType : uint8_t { kFloat32, kBFloat16, kFloat16 };

struct Mode {
  bool quantize = false;
  bool batch_statistics = false;  // Batch norm uses the batch's statistics, not the running ones.
  int32_t step = 0;               // Since QAT began. Each quantizer waits for its start step.
};

inline constexpr int32_t kNever = INT32_MAX;
inline constexpr int32_t kAfterAllStarts = kNever - 1;

// Each array has an entry for every output channel of the model.
struct ChannelArrays {
  // The model's state. `beta` is the bias of a layer without batch norm.
  float* gamma;
  float* beta;
  float* running_mean;
  float* running_variance;
  float* output_scale;  // Read after a smooth curve, of which only a GELU has any but 1.
  Grid* weight_grid;
  float* weight_clip;  // The share of its weights' extent that the grid spans.

  // What a step adds up, and ranks exchange.
  float* gamma_gradient;
  float* beta_gradient;
  float* batch_mean;
  float* batch_variance;
  float* stretch_gradient;  // By the logarithm of the weight scale, where that is learned.

  // What fit_weight_scales() measures first: the extent of the weights, and the bias's least scale.
  float* weight_below;
  float* weight_above;
  float* least_scale;

  // A layer computes gain * convolution + shift, for the real input and the staged weights.
  float* gain;
  float* shift;
  // Takes that convolution to the one that batch norm sees, with nothing folded in.
  float* unfold;
  // 1 where the staged weights are codes, 0 where they are the float weights.
  float* coded;
  // (stored convolution - mean) * inverse_deviation is the normalized value.
  float* mean;
  float* inverse_deviation;
  // The sums of the gradient, and of its product with the normalized value or, unless batch norm
  // is live, with the stored convolution.
  float* gradient_sum;
  float* gradient_moment;
  // What live batch norm adds to the convolution's gradient: slope * stored convolution + offset.
  float* slope;
  float* offset;
};

struct WeightLayer {
  int64_t first_weight = 0;
  int32_t first_channel = 0;
  int32_t channels = 0;
  int32_t fan_in = 0;
  float norm_eps = 0;
  float norm_momentum = 0;
  bool has_norm = false;

  int32_t input_quantizer = 0;
  int32_t input_start_step = kNever;
  int32_t start_step = kNever;

  Scheme scheme;
  Rounding rounding = Rounding::kHalfEven;
  bool per_channel = true;
  bool folds_norm = false;
  float bias_limit = 0;  // 0: the bias is float.
  bool short_biases = false;
  // These are the traits of its QuantizerMethod.
  bool learns_scale = false;
  bool clips_only = false;
  bool has_soft_rounding = false;
  bool tanh_weights = false;
  bool oscillates = false;  // It has so few codes that oscillations matter.
};

// The whole model, for the kernels that handle every layer in one launch.
struct ModelView {
  ChannelArrays channels;
  int32_t channel_count;
  const int32_t* layer_of_channel;  // -1 where a channel has no weights.

  const WeightLayer* layers;
  const WeightLayer* host_layers;  // The same table, in the host's memory.
  int32_t layer_count;

  // A channel's weights are contiguous, and lie at the same position in all three.
  float* weights;
  float* weight_gradients;
  void* staged_weights;  // What convolutions read, of `type`.
  ElementType type;

  const Grid* grids;
  ValueRange* ranges;
  ValueRange* observed;
  int32_t quantizer_count;
};

// What a learned range needs of the gradient g of a quantizer's output.
struct RangeSums {
  float rounding = 0;  // Of g * (code - position), over the values that are not clipped.
  float below = 0;     // Of g, over those that are.
  float above = 0;
};

// A histogram has these bins over its span, and one more for exact zeros. Values beyond the span
// count in the bins at its ends.
inline constexpr int kBins = 2048;

struct Histogram {
  int64_t* counts = nullptr;  // Null: none is kept.
  const ValueRange* span = nullptr;
};

struct Quantizer {
  const Grid* grid = nullptr;      // Null: values stay float.
  ValueRange* observed = nullptr;  // Null: nothing is recorded.
  RangeSums* sums = nullptr;       // Null: its range is not being learned.
  Histogram histogram;
  bool clips_only = false;  // As in QuantizerMethod.
};

// The fused operator that follows a convolution, on rows x channels elements of `type`:
//   output(output_scale * activation(inner(gain * convolution + shift) + residual))
// There is no inner quantizer without a residual or a curved activation, and never both of those.
struct Epilogue {
  ElementType type = ElementType::kFloat32;
  int64_t rows = 0;
  int32_t channels = 0;
  int32_t first_channel = 0;
  ChannelArrays arrays = {};

  void* convolution = nullptr;
  const Grid* input_grid = nullptr;  // Of what was convolved; null if that was float.
  const void* residual = nullptr;
  const Grid* residual_grid = nullptr;
  Quantizer inner;
  Activation activation = Activation::kNone;
  float leak = 0;
  Quantizer output;
  Rounding rounding = Rounding::kHalfEven;
  // The output is int16, in whole steps of its grid. Only for kernels that have DenseKernels.
  bool writes_steps = false;
};

// The elements that a histogram counts: of each image's, the first and then every `stride`th.
struct Sample {
  int32_t images = 0;
  int32_t image_elements = 0;
  int32_t stride = 1;

  [[nodiscard]] QAT_HOST_DEVICE int32_t per_image() const {
    return (image_elements + stride - 1) / stride;
  }
};

// Batch norm over the batch that is in flight.
struct BatchStatistics {
  float eps = 0;
  int64_t total_rows = 0;       // Over all the ranks that share statistics.
  float statistics_weight = 0;  // This batch's share of batch_mean and batch_variance.
  // The CPU then sums in double, so that how the batch is split among ranks changes no result.
  bool synchronized = false;
  const double* moments = nullptr;  // As in Finishing, if the convolution has taken them.
};

// The gradient of an epilogue's output is the sum of these two.
struct OutputGradient {
  void* first = nullptr;
  const void* second = nullptr;  // May be null.
};

// As in torch.amp.GradScaler.
inline constexpr float kInitialLossScale = 65536;
inline constexpr float kStepsToDoubleLossScale = 2000;

// What the optimizer carries from step to step, besides its moments.
struct OptimizerCounters {
  float steps = 0;
  float loss_scale = 1;
  float steps_at_this_scale = 0;
};

// What the device decides about a step, so that the host need not wait for its gradients.
struct Verdict {
  float accepted = 0;
  float diverged = 0;  // Not accepted, and a lower loss scale is no cure.
  float gradient_norm = 0;
  float gradient_factor = 0;  // Removes the loss scale, and clips.
  float first_correction = 0;
  float second_correction = 0;  // Adam's, as 1 / sqrt(1 - beta2^steps).
};

struct ParameterUpdate {
  OptimizerOptions options;
  float clip_norm = 0;  // 0: no clipping.
  bool scales_loss = false;

  int64_t count = 0;
  int64_t first_weight = 0;  // Norms and biases come before it.
  float* parameters = nullptr;
  const float* gradients = nullptr;
  float* first_moments = nullptr;
  float* second_moments = nullptr;  // Not read by SGD.

  const float* learning_rate = nullptr;
  const float* gradient_norm = nullptr;
  const float* forward_checksum = nullptr;  // Finite if the loss and the statistics all are.
  OptimizerCounters* counters = nullptr;
  Verdict* verdict = nullptr;
};

struct StatisticsUpdate {
  bool norms = false;
  // How far each range moves towards `observed`. Null: they stay as they are.
  const float* range_rates = nullptr;
  const Verdict* verdict = nullptr;  // Null: accepted.
};

// Nagel et al., "Overcoming Oscillations in Quantization-Aware Training" (2022). Each array is laid
// out like the weights. Codes are without their zero point.
struct Oscillations {
  float* code = nullptr;
  float* direction = nullptr;  // Of the code's last change.
  float* frequency = nullptr;  // Of changes of direction. kFrozenWeight once the code is pinned.
  float* mean_code = nullptr;
  const float* threshold = nullptr;  // A higher frequency pins the code.
  const Verdict* verdict = nullptr;  // Null: this only notes the codes from which weights start.
};

inline constexpr float kOscillationMomentum = 0.01F;
inline constexpr float kFrozenWeight = 2;

}  // namespace qat
