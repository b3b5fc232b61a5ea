#include "core/ops/own_convolution.h"

#include "core/ops/windows.h"

namespace qat {

std::optional<OwnConvolution> OwnConvolution::of(const op::Conv& conv, const Operand& input,
                                                 const at::Tensor& weights, Kernels* kernels,
                                                 float unit) {
  OwnConvolution own(kernels, input, weights);
  const at::Tensor& stored = input.stored;
  const int64_t outputs = conv.weights.channels;
  if (conv.groups == outputs && conv.groups == stored.size(3)) {
    own.depthwise_ = window_shape(conv.window, stored, kernels);
    if (!own.depthwise_) return std::nullopt;
    own.depthwise_->reads_steps = input.holds_steps();
    return own;
  }
  if (kernels == nullptr || kernels->dense() == nullptr || conv.groups != 1 ||
      !is_centred_square(conv.window)) {
    return std::nullopt;
  }
  const Axis& axis = conv.window.height;
  DenseShape& shape =
      own.dense_.emplace(DenseShape{stored.size(0), stored.size(1), stored.size(2), stored.size(3),
                                    outputs, axis.size, axis.stride});
  shape.in_steps = true;
  if (input.is_on_bytes && kernels->dense()->takes(shape, own.wants_input_) &&
      own.convert_to_steps(unit)) {
    return own;
  }
  shape.in_steps = false;
  shape.may_round = input.may_round;
  if (!kernels->dense()->takes(shape, own.wants_input_)) return std::nullopt;
  own.input_ = input.widened();
  return own;
}

bool OwnConvolution::convert_to_steps(float unit) {
  const auto steps_of = [&](const at::Tensor& values) {
    if (values.scalar_type() == at::kShort) return values;
    const at::Tensor steps = values.new_empty(values.sizes(), at::kShort);
    const bool fit = kernels_->dense()->to_steps(values.const_data_ptr<float>(), values.numel(),
                                                 unit, steps.data_ptr<int16_t>());
    return fit ? steps : at::Tensor();
  };
  const at::Tensor weights = steps_of(weights_);
  const at::Tensor input = weights.defined() ? steps_of(input_) : weights;
  if (!input.defined()) return false;
  weights_ = weights;
  input_ = input;
  return true;
}

at::Tensor OwnConvolution::forward(const Finishing& finishing) const {
  if (dense_) {
    at::Tensor output = input_.new_empty(
        {dense_->images, dense_->output_height(), dense_->output_width(), dense_->outputs},
        at::kFloat);
    kernels_->dense()->forward(*dense_, input_.data_ptr(), weights_.data_ptr(),
                               output.data_ptr<float>(), finishing);
    return output;
  }
  const WindowShape shape = depthwise_.value_or(WindowShape());
  at::Tensor output = weights_.new_empty(output_sizes(shape));
  kernels_->windows()->depthwise(shape, input_.data_ptr(), weights_.data_ptr(), output.data_ptr(),
                                 finishing);
  return output;
}

ProductGradients OwnConvolution::backward(const at::Tensor& gradient) const {
  if (dense_) {
    ProductGradients result = {
        wants_input_ ? gradient.new_empty(input_.sizes()) : at::Tensor(),
        gradient.new_empty({dense_->outputs, dense_->size, dense_->size, dense_->inputs})};
    kernels_->dense()->backward(
        *dense_, input_.data_ptr(), weights_.data_ptr(), gradient.data_ptr<float>(),
        wants_input_ ? result.input.data_ptr<float>() : nullptr, result.weights.data_ptr<float>());
    return result;
  }
  const WindowShape shape = depthwise_.value_or(WindowShape());
  ProductGradients result = {gradient.new_empty(input_.sizes()),
                             gradient.new_empty({shape.channels, shape.size, shape.size, 1})};
  kernels_->windows()->depthwise_backward(shape, input_.data_ptr(), weights_.data_ptr(),
                                          gradient.data_ptr(), result.input.data_ptr(),
                                          result.weights.data_ptr());
  return result;
}

}  // namespace qat
