#include <ATen/TensorOperators.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>

#include <algorithm>

#include "core/kernels/reference/activation.h"
#include "core/kernels/reference/operators.h"
#include "core/kernels/reference/reference_kernels.h"

namespace qat::reference {
namespace {

struct Quantized {
  at::Tensor stored;
  at::Tensor passes;  // 1 where the gradient goes through.
};

class EpilogueTensors {
 public:
  EpilogueTensors(const Memory& memory, const Epilogue& epilogue)
      : memory_(memory), epilogue_(epilogue) {}

  [[nodiscard]] at::Tensor elements(const void* data) const {
    return memory_.view(data, {epilogue_.rows, epilogue_.channels}, scalar_type(epilogue_.type));
  }

  [[nodiscard]] at::Tensor floats(const void* data) const { return elements(data).to(at::kFloat); }

  [[nodiscard]] at::Tensor channel(const float* array) const {
    return memory_.view(array + epilogue_.first_channel, {epilogue_.channels});
  }

  [[nodiscard]] at::Tensor affine() const {
    const at::Tensor gain = channel(epilogue_.arrays.gain) * memory_.unit(epilogue_.input_grid);
    return floats(epilogue_.convolution) * gain + channel(epilogue_.arrays.shift);
  }

  // What enters the activation.
  [[nodiscard]] at::Tensor sum(const at::Tensor& affine) const {
    at::Tensor inner =
        quantize(affine, epilogue_.inner).stored * memory_.unit(epilogue_.inner.grid);
    if (epilogue_.residual == nullptr) return inner;
    return inner + floats(epilogue_.residual) * memory_.unit(epilogue_.residual_grid);
  }

  [[nodiscard]] at::Tensor activated(const at::Tensor& affine) const {
    return rescaled(activate(sum(affine), epilogue_.activation, epilogue_.leak));
  }

  [[nodiscard]] at::Tensor rescaled(const at::Tensor& values) const {
    const bool is_smooth = epilogue_.activation > Activation::kLeakyRelu;
    return is_smooth ? values * channel(epilogue_.arrays.output_scale) : values;
  }

  [[nodiscard]] at::Tensor sum_gradient(const at::Tensor& affine,
                                        const at::Tensor& output_gradient) const {
    return activation_gradient(
        rescaled(output_gradient * quantize(activated(affine), epilogue_.output).passes),
        sum(affine), epilogue_.activation, epilogue_.leak);
  }

  [[nodiscard]] Quantized quantize(const at::Tensor& values, const Quantizer& quantizer) const {
    if (quantizer.grid == nullptr) return {values, values.new_ones({})};
    const Grid grid = memory_.read(quantizer.grid);
    const at::Tensor steps = round_to_integers(values * (1 / grid.scale), epilogue_.rounding);
    const at::Tensor clipped = steps.clamp(grid.lowest_step(), grid.highest_step());
    const at::Tensor within =
        (values > grid.lowest_step() * grid.scale) * (values < grid.highest_step() * grid.scale);
    return {clipped * kCodeUnit, quantizer.clips_only ? within : steps == clipped};
  }

  void count(const at::Tensor& values, const Sample& sample, const Histogram& histogram) const {
    if (histogram.counts == nullptr) return;
    const ValueRange span = memory_.read(histogram.span);
    const at::Tensor taken =
        values.view({sample.images, -1}).slice(1, 0, std::nullopt, sample.stride).flatten();
    const float per_bin = kBins / std::max(span.below + span.above, kMinScale);
    const at::Tensor bins = ((taken + span.below) * per_bin).nan_to_num().clamp(0, kBins - 1);
    memory_.view(histogram.counts, {kBins + 1}, at::kLong)
        .add_(at::where(taken == 0, kBins, bins.to(at::kLong)).bincount({}, kBins + 1));
  }

  void add_range_sums(const at::Tensor& values, const at::Tensor& gradient,
                      const Quantizer& quantizer) const {
    if (quantizer.sums == nullptr) return;
    const auto [stored, passes] = quantize(values, quantizer);
    const at::Tensor error = stored / kCodeUnit - values * (1 / memory_.read(quantizer.grid).scale);
    const at::Tensor terms =
        at::stack({passes * error, ~passes * (values <= 0), ~passes * (values > 0)}) * gradient;
    memory_.view(quantizer.sums, {3}).add_(terms.sum({1, 2}, false, at::kDouble));
  }

  void observe(const at::Tensor& values, ValueRange* observed) const {
    if (observed == nullptr) return;
    const ValueRange before = memory_.read(observed);
    memory_.write(observed, {std::max(before.below, -values.min().item<float>()),
                             std::max(before.above, values.max().item<float>())});
  }

  // The sums of both terms over the rows of all ranks.
  [[nodiscard]] at::Tensor sum_over_ranks(const at::Tensor& first, const at::Tensor& second,
                                          const SumExchange& exchange) const {
    at::Tensor sums =
        at::stack({first.sum(0, false, at::kDouble), second.sum(0, false, at::kDouble)});
    if (exchange.sums == nullptr) return sums;
    const at::Tensor shared = memory_.view(exchange.sums, sums.sizes(), at::kDouble).copy_(sums);
    exchange.run();
    return shared.clone();
  }

 private:
  const Memory& memory_;
  const Epilogue& epilogue_;
};

}  // namespace

void ReferenceKernels::normalize(const Epilogue& epilogue, const BatchStatistics& norm,
                                 const SumExchange& exchange) {
  const EpilogueTensors tensors(memory_, epilogue);
  const ChannelArrays& arrays = epilogue.arrays;
  const auto rows = static_cast<double>(norm.total_rows);
  const at::Tensor stored = tensors.elements(epilogue.convolution).to(at::kDouble);
  const at::Tensor moments = tensors.sum_over_ranks(stored, stored.square(), exchange) / rows;

  const at::Tensor to_real = tensors.channel(arrays.unfold) * memory_.unit(epilogue.input_grid);
  const at::Tensor mean = moments[0] * to_real;
  const at::Tensor variance = (moments[1] - moments[0].square()).clamp_min(0) * to_real.square();
  const at::Tensor inverse_deviation = (variance + norm.eps).rsqrt();
  const at::Tensor factor = tensors.channel(arrays.gamma) * inverse_deviation;
  tensors.channel(arrays.gain).copy_(factor * tensors.channel(arrays.unfold));
  tensors.channel(arrays.shift).copy_(tensors.channel(arrays.beta) - factor * mean);
  tensors.channel(arrays.mean).copy_(moments[0]);
  tensors.channel(arrays.inverse_deviation).copy_(inverse_deviation * to_real);
  tensors.channel(arrays.batch_mean).add_(mean * norm.statistics_weight);
  tensors.channel(arrays.batch_variance)
      .add_(variance * (norm.statistics_weight * rows / std::max(rows - 1, 1.0)));
}

void ReferenceKernels::count_values(const Epilogue& epilogue, const Sample& sample) {
  const EpilogueTensors tensors(memory_, epilogue);
  const at::Tensor affine = tensors.affine();
  tensors.count(affine, sample, epilogue.inner.histogram);
  tensors.count(tensors.activated(affine), sample, epilogue.output.histogram);
}

void ReferenceKernels::forward(const Epilogue& epilogue, void* output) {
  const EpilogueTensors tensors(memory_, epilogue);
  const at::Tensor affine = tensors.affine();
  const at::Tensor activated = tensors.activated(affine);
  tensors.observe(affine, epilogue.inner.observed);
  tensors.observe(activated, epilogue.output.observed);
  tensors.elements(output).copy_(tensors.quantize(activated, epilogue.output).stored);
}

void ReferenceKernels::soften_gradient(const Epilogue& epilogue, void* gradient) {
  const EpilogueTensors tensors(memory_, epilogue);
  const Grid grid = memory_.read(epilogue.output.grid);
  const at::Tensor positions = tensors.activated(tensors.affine()) * (1 / grid.scale);
  tensors.elements(gradient).copy_(
      tensors.floats(gradient) * soft_rounding_slope(positions,
                                                     positions.new_full({}, grid.lowest_step()),
                                                     positions.new_full({}, grid.highest_step())));
}

void ReferenceKernels::sum_range_gradients(const Epilogue& epilogue, const void* gradient) {
  const EpilogueTensors tensors(memory_, epilogue);
  const at::Tensor affine = tensors.affine();
  tensors.add_range_sums(tensors.activated(affine), tensors.floats(gradient), epilogue.output);
  tensors.add_range_sums(affine, tensors.sum_gradient(affine, tensors.floats(gradient)),
                         epilogue.inner);
}

void ReferenceKernels::backward(const Epilogue& epilogue, const OutputGradient& output_gradient,
                                const BatchStatistics* norm, const SumExchange& exchange) {
  const EpilogueTensors tensors(memory_, epilogue);
  const ChannelArrays& arrays = epilogue.arrays;
  const at::Tensor affine = tensors.affine();

  at::Tensor gradient = tensors.floats(output_gradient.first);
  if (output_gradient.second != nullptr) {
    gradient = gradient + tensors.floats(output_gradient.second);
  }
  gradient = tensors.sum_gradient(affine, gradient);
  if (epilogue.residual != nullptr) tensors.elements(output_gradient.first).copy_(gradient);
  gradient = gradient * tensors.quantize(affine, epilogue.inner).passes;

  tensors.channel(arrays.gradient_sum).copy_(gradient.sum(0, false, at::kDouble));
  tensors.channel(arrays.gradient_moment)
      .copy_((gradient * tensors.floats(epilogue.convolution)).sum(0, false, at::kDouble));
  if (norm != nullptr) {
    const at::Tensor normalized =
        (tensors.floats(epilogue.convolution) - tensors.channel(arrays.mean)) *
        tensors.channel(arrays.inverse_deviation);
    const at::Tensor product = gradient * normalized;
    tensors.channel(arrays.gradient_moment).copy_(product.sum(0, false, at::kDouble));
    const at::Tensor means =
        (tensors.sum_over_ranks(gradient, product, exchange) / norm->total_rows).to(at::kFloat);
    gradient = gradient - means[0] - normalized * means[1];
  }
  tensors.elements(epilogue.convolution).copy_(gradient * tensors.channel(arrays.gain));
}

}  // namespace qat::reference

std::unique_ptr<qat::Kernels> qat::make_reference_kernels(c10::Device device) {
  return std::make_unique<reference::ReferenceKernels>(device);
}
