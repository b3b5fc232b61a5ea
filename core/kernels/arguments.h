#pragma once

// What kernels are given. These are plain structs of pointers into the device's memory, so that the
// fast kernels compile without libtorch and a launch passes them by value.
//
// A quantized tensor is stored as (code - zero_point) * kCodeUnit. That is exact in bf16 and fp16,
// and its padding is a true zero. The scale is applied after the convolution, in fp32. Gradients
// are always those of the real values.

#include <cstdint>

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
  bool live_norm = false;  // Batch norm uses the batch's statistics, not the running ones.
};

// Each array has an entry for every output channel of the model.
struct ChannelArrays {
  // The model's state. `beta` is the bias of a layer without batch norm.
  float* gamma;
  float* beta;
  float* running_mean;
  float* running_variance;
  float* weight_scale;

  // What a step adds up, and ranks exchange.
  float* gamma_gradient;
  float* beta_gradient;
  float* batch_mean;
  float* batch_variance;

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
  // The sums of the gradient, and of its product with the normalized value.
  float* gradient_sum;
  float* gradient_moment;
  // What live batch norm adds to the convolution's gradient: slope * stored convolution + offset.
  float* slope;
  float* offset;
};

struct WeightLayer {
  int64_t first_weight;
  int32_t first_channel;
  int32_t channels;
  int32_t fan_in;
  int32_t input_quantizer;
  float weight_limit;
  float norm_eps;
  float norm_momentum;
  bool has_norm;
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
  const float* weights;
  float* weight_gradients;
  void* staged_weights;  // What convolutions read, of `type`.
  ElementType type;

  Grid* grids;
  Extent* ranges;
  Extent* observed;
  int32_t quantizer_count;
};

struct Quantizer {
  const Grid* grid = nullptr;  // Null: values stay float.
  Extent* observed = nullptr;  // Null: nothing is recorded.
};

// The fused operator that follows a convolution, on rows x channels elements of `type`:
//   output(activation(before_add(gain * convolution + shift) + residual))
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
  Quantizer before_add;
  float activation_min = -kInfinity;
  float activation_max = kInfinity;
  Quantizer output;
};

// Batch norm over the batch that is in flight.
struct LiveNorm {
  float eps = 0;
  int64_t total_rows = 0;       // Over all the ranks that share statistics.
  float statistics_weight = 0;  // This batch's share of batch_mean and batch_variance.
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
  float range_momentum = 0;          // 0: ranges stay as they are.
  const Verdict* verdict = nullptr;  // Null: accepted.
};

}  // namespace qat
