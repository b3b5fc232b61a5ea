#pragma once

#include <functional>
#include <span>

#include "core/kernels/arguments.h"

namespace qat {

class DenseKernels;
class WindowKernels;

// For synchronized batch norm: `run` adds up the 2 * channels values at `sums` over all ranks.
struct SumExchange {
  double* sums = nullptr;  // Null: this rank's sums are all there is.
  std::function<void()> run;
};

// Everything in a training step but the loss and some convolutions. There is a plain version in
// reference/, which defines the results, and fast ones in cpu/ and cuda/.
class Kernels {
 public:
  virtual ~Kernels() = default;

  // Null where libtorch does all of these.
  virtual DenseKernels* dense() { return nullptr; }
  virtual WindowKernels* windows() { return nullptr; }

  // Writes staged_weights, and each channel's gain, shift, unfold and coded.
  virtual void stage_weights(const ModelView& model, Mode mode) = 0;

  // Replaces the epilogue's gain and shift with those of this batch's statistics.
  virtual void normalize(const Epilogue& epilogue, const BatchStatistics& norm,
                         const SumExchange& exchange) = 0;

  // Adds a sample of what enters the epilogue's quantizers to their histograms.
  virtual void count_values(const Epilogue& epilogue, const Sample& sample) = 0;

  // `output` may be the convolution itself.
  virtual void forward(const Epilogue& epilogue, void* output) = 0;

  // These two come before backward(), and take the whole gradient of the output. The first gives it
  // DSQ's slope of the output's rounding. The second adds to each quantizer's RangeSums.
  virtual void soften_gradient(const Epilogue& epilogue, void* gradient) = 0;
  virtual void sum_range_gradients(const Epilogue& epilogue, const void* gradient) = 0;

  // Overwrites the convolution with its gradient and, if there is a residual, gradient.first with
  // the residual's. A curved activation takes no gradient.second. `norm` is null unless normalize()
  // was called.
  virtual void backward(const Epilogue& epilogue, const OutputGradient& gradient,
                        const BatchStatistics* norm, const SumExchange& exchange) = 0;

  // Turns the convolutions' weight gradients, of the layers from `first_layer` on, into those of
  // the weights, gammas, betas and learned scales. It sets them, or adds to them if `accumulate`.
  virtual void collect_gradients(const ModelView& model, Mode mode, int first_layer,
                                 std::span<const void* const> staged_gradients,
                                 bool accumulate) = 0;

  // Judges the step and, if it is accepted, applies it.
  virtual void update_parameters(const ParameterUpdate& update) = 0;

  // Moves running statistics and ranges towards what the step saw.
  virtual void update_statistics(const ModelView& model, const StatisticsUpdate& update) = 0;

  virtual void fit_grids(const ValueRange* ranges, const Scheme* schemes, Grid* grids,
                         int count) = 0;

  // A frozen scale changes only if the bias would otherwise overflow.
  virtual void fit_weight_scales(const ModelView& model, bool frozen) = 0;

  // Adds the gradient of strength * the mean over each channel of (folded weight - its code)^2.
  virtual void dampen_oscillations(const ModelView& model, Mode mode, const float* strength) = 0;

  // Follows each weight's code, and keeps a weight that oscillates too often at its usual one.
  virtual void freeze_oscillations(const ModelView& model, Mode mode,
                                   const Oscillations& oscillations) = 0;
};

}  // namespace qat
