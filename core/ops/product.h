#pragma once

#include "core/ops/operator.h"

namespace qat {

// images x features, true where a value stays. A row depends on its image's key and on `layer`
// alone, so it is the same on any rank and device, and needs no generator to save or capture.
at::Tensor dropout_mask(const at::Tensor& keys, int layer, int64_t features, double probability);

struct ProductGradients {
  at::Tensor input;    // May be undefined unless it was asked for.
  at::Tensor weights;  // Contiguous, with channels last.
};

// Each pixel's channels times a matrix. `weights` has a row for each output channel.
at::Tensor matrix_product(const at::Tensor& input, const at::Tensor& weights);
ProductGradients matrix_product_backward(const at::Tensor& gradient, const at::Tensor& input,
                                         const at::Tensor& weights, bool wants_input);

// What the operators with Weights share: the dropout of their input.
class Product : public Operator {
 public:
  Product(const Weights& options, const OperatorSetup& setup)
      : id_(setup.id), dropout_(options.input_dropout), weights_(setup.parameters.front()) {}

  [[nodiscard]] Forward forward(Operands inputs, const ForwardRequest& request) const final;
  [[nodiscard]] Gradients backward(const at::Tensor& gradient, Operands inputs,
                                   std::span<const at::Tensor> saved) const final;

 private:
  [[nodiscard]] virtual Forward multiply(const Operand& input, const at::Tensor& weights,
                                         bool wants_moments) const = 0;
  [[nodiscard]] virtual ProductGradients multiply_backward(const at::Tensor& gradient,
                                                           const Operand& input,
                                                           const at::Tensor& weights) const = 0;

  NodeId id_;
  double dropout_;
  at::Tensor weights_;
};

}  // namespace qat
