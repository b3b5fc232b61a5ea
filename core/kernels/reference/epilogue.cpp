#include <ATen/TensorOperators.h>
#include <ATen/ops/stack.h>

#include <algorithm>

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

  [[nodiscard]] at::Tensor add_residual(const at::Tensor& affine) const {
    if (epilogue_.residual == nullptr) return affine;
    const Grid* grid = epilogue_.before_add.grid;
    return quantize(affine, grid).stored * memory_.unit(grid) +
           floats(epilogue_.residual) * memory_.unit(epilogue_.residual_grid);
  }

  [[nodiscard]] at::Tensor activate(const at::Tensor& sum) const {
    return sum.clamp(epilogue_.activation_min, epilogue_.activation_max);
  }

  [[nodiscard]] Quantized quantize(const at::Tensor& values, const Grid* address) const {
    if (address == nullptr) return {values, values.new_ones({})};
    const Grid grid = memory_.read(address);
    const at::Tensor codes = (values * (1 / grid.scale)).round() + grid.zero_point;
    const at::Tensor clipped = codes.clamp(grid.code_min, grid.code_max);
    return {(clipped - grid.zero_point) * kCodeUnit, codes == clipped};
  }

  void observe(const at::Tensor& values, Extent* observed) const {
    if (observed == nullptr) return;
    const Extent before = memory_.read(observed);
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

void ReferenceKernels::normalize(const Epilogue& epilogue, const LiveNorm& norm,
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

void ReferenceKernels::forward(const Epilogue& epilogue, void* output) {
  const EpilogueTensors tensors(memory_, epilogue);
  const at::Tensor affine = tensors.affine();
  const at::Tensor activated = tensors.activate(tensors.add_residual(affine));
  tensors.observe(affine, epilogue.before_add.observed);
  tensors.observe(activated, epilogue.output.observed);
  tensors.elements(output).copy_(tensors.quantize(activated, epilogue.output.grid).stored);
}

void ReferenceKernels::backward(const Epilogue& epilogue, const OutputGradient& output_gradient,
                                const LiveNorm* norm, const SumExchange& exchange) {
  const EpilogueTensors tensors(memory_, epilogue);
  const ChannelArrays& arrays = epilogue.arrays;
  const at::Tensor affine = tensors.affine();
  const at::Tensor sum = tensors.add_residual(affine);

  at::Tensor gradient = tensors.floats(output_gradient.first);
  if (output_gradient.second != nullptr) {
    gradient = gradient + tensors.floats(output_gradient.second);
  }
  gradient = gradient * tensors.quantize(tensors.activate(sum), epilogue.output.grid).passes *
             (sum > epilogue.activation_min) * (sum < epilogue.activation_max);
  if (epilogue.residual != nullptr) {
    tensors.elements(output_gradient.first).copy_(gradient);
    gradient = gradient * tensors.quantize(affine, epilogue.before_add.grid).passes;
  }

  tensors.channel(arrays.gradient_sum).copy_(gradient.sum(0, false, at::kDouble));
  tensors.channel(arrays.gradient_moment).zero_();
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
