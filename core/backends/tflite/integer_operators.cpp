// What the operations of a CNN become.

#include <ATen/ops/eye.h>
#include <ATen/ops/full.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/zeros.h>

#include "core/backends/tflite/translation.h"
#include "core/quant/options.h"

namespace qat::tflite {
namespace {

PoolOptionsT pool_options(const Window& window, Padding padding) {
  return {.padding = padding,
          .stride_across = static_cast<int>(window.width.stride),
          .stride_down = static_cast<int>(window.height.stride),
          .width = static_cast<int>(window.width.size),
          .height = static_cast<int>(window.height.size)};
}

// For 0..1, as wide as `like`. Codes of 16 bits must be symmetric.
Grid hard_gate_grid(const Grid& like) {
  if (like.code_max > UINT8_MAX) return {1.0F / INT16_MAX, 0, INT16_MIN, INT16_MAX};
  return {1.0F / UINT8_MAX, 0, 0, UINT8_MAX};
}

}  // namespace

ValueId Translator::product(const Window& window, int64_t groups) {
  const IntegerNode& node = own_node();
  const std::optional<QuantizerSpec>& spec = model_.integers.placement[op_.source].weights;
  const at::Tensor& codes = node.weights;
  const at::Tensor biases = grid_ ? node.biases : real_biases(model_, op_);
  if (!grid_ && model_.input_grid(op_) && window == Window() && groups == 1) {
    return linear_on_rounded_floats();
  }
  // XNNPACK would leave packed convolutions to slower kernels.
  const bool packs =
      packs_weights_ && runtime_ == Runtime::kMicro && spec && spec->bits <= kPackedBits;
  return convolve(inputs_[0],
                  {codes.view({codes.size(0), -1, window.height.size, window.width.size}),
                   node.weight_scales, biases, window, groups, packs},
                  own_output(), own_clamp());
}

ValueId Translator::write(const op::Conv& conv) { return product(conv.window, conv.groups); }

// LiteRT's kernels for fully connected layers round in three ways, and Micro's takes no int4 with a
// scale for each channel. A 1x1 convolution has neither fault.
ValueId Translator::write(const op::Linear& /*linear*/) { return product({}, 1); }
ValueId Translator::write(const op::TokenLinear& /*linear*/) { return product({}, 1); }

ValueId Translator::write(const op::MaxPool& pool) {
  const auto [input, padding] = padded_for(pool.window, inputs_[0], /*with_lowest=*/true);
  return file_.call(Code::MaxPool2D, {input}, own_output(), pool_options(pool.window, padding));
}

ValueId Translator::write(const op::GlobalAveragePool& /*pool*/) {
  return file_.call(Code::Mean, {inputs_[0], file_.integers(name(".axes"), {1, 2})}, own_output(),
                    MeanOptionsT{.keeps_axes = true});
}

// LiteRT's own pool keeps its input's grid, and XNNPACK has none.
ValueId Translator::write(const op::AveragePool& pool) {
  const Window& window = pool.window;
  const TensorShape map = map_of(inputs_[0]);
  if (window.covers(map)) return write(op::GlobalAveragePool());
  if (has_one_divisor(window, map)) {
    return convolve(inputs_[0],
                    {at::ones({map.channels, 1, window.height.size, window.width.size}, at::kChar),
                     at::full({map.channels}, 1.0 / static_cast<double>(window.area()), at::kFloat),
                     at::zeros({map.channels}, at::kInt), as_slid(window, map), map.channels},
                    own_output());
  }
  return onto_own_grid(file_.call(Code::AveragePool2D, inputs_,
                                  inner(".pooled", own_shape(), grid_of(file_[inputs_[0]])),
                                  pool_options(window, Padding::kSame)),
                       ".output");
}

ValueId Translator::write(const op::Pointwise& pointwise) {
  if (inputs_.size() == 1) return activated(inputs_[0], pointwise.nonlinearity);
  return file_.call(Code::Add, inputs_, own_output(),
                    AddOptionsT{.clamp = own_clamp(), .int16_has_powers_of_two = false});
}

ValueId Translator::write(const op::DropPath& drop) {
  return write(op::Pointwise{drop.nonlinearity});
}

ValueId Translator::hard_gate(ValueId input, ValueId output) {
  return affine(input, output, Clamp::kRelu, 1.0F / 6, 0.5);
}

ValueId Translator::activated(ValueId input, const Nonlinearity& nonlinearity) {
  if (!grid_ && is_curved(nonlinearity.activation)) return float_activation(input, nonlinearity);
  const auto looked_up = [&](Code code, const Grid& grid) {
    const bool is_last = nonlinearity.activation != Activation::kSilu;
    if (is_last && grid_ && grid_->scale == grid.scale && grid_->zero_point == grid.zero_point)
      return file_.call(code, {input}, own_output());
    return file_.call(code, {input}, inner(".gate", own_shape(), grid));
  };
  const auto gated = [&](ValueId gate) {
    return file_.call(Code::Mul, {input, gate}, own_output(), MulOptionsT());
  };
  switch (nonlinearity.activation) {
    case Activation::kNone:
    case Activation::kRelu:
    case Activation::kRelu6:
      break;
    case Activation::kHardSigmoid:
      // Only the top of its grid clamps it, and a power of two or a shared grid may reach past 1.
      if (!grid_ || (grid_->highest_step() - 0.5F) * grid_->scale <= 1)
        return hard_gate(input, own_output());
      return onto_own_grid(
          hard_gate(input, inner(".gate", own_shape(), hard_gate_grid(grid_at(input)))), ".output");
    case Activation::kHardSwish:
      // Micro's own spares it a tensor. XNNPACK does not take that one.
      if (runtime_ == Runtime::kMicro && file_[input].type == Type::kInt8)
        return file_.call(Code::HardSwish, {input}, own_output());
      return gated(hard_gate(input, inner(".gate", own_shape(), hard_gate_grid(grid_at(input)))));
    case Activation::kLeakyRelu:
      return with_slopes(input, at::full({1}, nonlinearity.leak, at::kFloat));
    case Activation::kSilu:
      return gated(looked_up(Code::Logistic, kSigmoidGrid));
    case Activation::kSigmoid:
      return onto_own_grid(looked_up(Code::Logistic, kSigmoidGrid), ".output");
    case Activation::kTanh:
      return onto_own_grid(looked_up(Code::Tanh, kTanhGrid), ".output");
    case Activation::kGelu:
    case Activation::kErfGelu:
      return file_.call(Code::Gelu, {input}, own_output(),
                        GeluOptionsT{.uses_tanh = nonlinearity.activation == Activation::kGelu});
  }
  return affine(input, own_output(), own_clamp());
}

// XNNPACK's leaky ReLU would round a slope of 0.01 to 3/256, so that one is a PReLU too.
ValueId Translator::with_slopes(ValueId input, const at::Tensor& slopes) {
  if (!grid_) {
    const at::Tensor each = slopes.expand({1, 1, own_shape().channels});
    return file_.call(Code::Prelu, {input, file_.constant(name(".slopes"), each)}, own_output());
  }
  const at::Tensor scale = slopes.abs().max().div(INT8_MAX).clamp_min(kMinScale).view({1});
  const at::Tensor codes = slopes.div(scale).round().to(at::kChar);
  return file_.call(
      Code::Prelu,
      {input, file_.codes(name(".slopes"), codes.expand({1, 1, own_shape().channels}), scale)},
      own_output());
}

ValueId Translator::write(const op::PRelu& /*prelu*/) {
  return with_slopes(inputs_[0], own_node().plain_parameters.front());
}

ValueId Translator::write(const op::Multiply& /*multiply*/) {
  return file_.call(Code::Mul, inputs_, own_output(), MulOptionsT());
}

// It only copies, so its parts are first brought onto its grid.
ValueId Translator::write(const op::Concat& /*concat*/) {
  // Micro's limit, and XNNPACK's.
  const size_t most = runtime_ == Runtime::kMicro ? 10 : 4;
  std::vector<ValueId> parts;
  TensorShape joined = own_shape();
  joined.channels = 0;
  const auto join = [&](ValueId output) {
    return file_.call(Code::Concatenation, parts, output, ConcatOptionsT{.axis = 3});
  };
  for (const ValueId input : inputs_) {
    if (parts.size() == most) parts = {join(inner(".joined", joined, grid_))};
    parts.push_back(onto_own_grid(input, ".part"));
    joined.channels += map_of(input).channels;
  }
  return parts.size() == 1 ? parts.front() : join(own_output());
}

ValueId Translator::write(const op::TokenSelect& select) {
  const TensorShape map = map_of(inputs_[0]);
  return slice(reshaped(inputs_[0], {1, 1, map.pixels(), map.channels}), 2, select.first,
               own_output());
}

ValueId Translator::write(const op::ChannelSelect& select) {
  const std::vector<int64_t>& chosen = select.selection;
  const auto skips = [](int64_t one, int64_t next) { return next != one + 1; };
  if (std::ranges::adjacent_find(chosen, skips) == chosen.end()) {
    return slice(inputs_[0], 3, chosen.front(), own_output());
  }
  if (runtime_ != Runtime::kExecuTorch && file_[inputs_[0]].type != Type::kInt16) {
    return file_.call(Code::Gather, {inputs_[0], file_.integers(name(".channels"), chosen)},
                      own_output(), GatherOptionsT{.axis = 3});
  }
  const int64_t count = std::ssize(chosen);
  const at::Tensor picks =
      at::eye(map_of(inputs_[0]).channels, at::kChar).index_select(0, at::tensor(chosen));
  return convolve(inputs_[0],
                  {picks.view({count, -1, 1, 1}), at::ones({count}), at::zeros({count}, at::kInt)},
                  own_output());
}

}  // namespace qat::tflite
