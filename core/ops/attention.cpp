#include <ATen/ops/_scaled_dot_product_efficient_attention.h>
#include <ATen/ops/_scaled_dot_product_efficient_attention_backward.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu_backward.h>
#include <ATen/ops/_softmax_backward_data.h>
#include <ATen/ops/stack.h>

#include <array>

#include "core/ops/operator.h"

namespace qat {
namespace {

// Queries, keys and values, or their gradients. Each is images x heads x tokens x channels.
using Triple = std::array<at::Tensor, 3>;

// libtorch's fused kernels never hold the probabilities, so rounding those needs the plain way.
class Attention final : public Operator {
 public:
  explicit Attention(const op::Attention& attention)
      : heads_(attention.heads), scale_(attention.scale) {}

  [[nodiscard]] bool gives_real_values() const override { return true; }

  [[nodiscard]] Forward forward(Operands inputs, const ForwardRequest& request) const override {
    const Triple parts = parts_of(inputs);
    // A GPU's fused kernel reads 16 bytes at a time.
    const bool can_fuse = parts[0].is_cpu() || parts[0].size(3) % kAlignment == 0;
    Forward done =
        can_fuse && !request.inner_grid.defined() ? fused(parts) : plain(parts, request.inner_grid);
    // A copy, since backward needs the result after the epilogue has overwritten it.
    done.result = as_map(done.result.transpose(1, 2).clone(at::MemoryFormat::Contiguous), inputs);
    return done;
  }

  [[nodiscard]] Gradients backward(const at::Tensor& gradient, Operands inputs,
                                   std::span<const at::Tensor> saved) const override {
    const Triple parts = parts_of(inputs);
    Triple of_parts = saved.size() == kSavedByPlain
                          ? plain_backward(by_head(gradient), parts, saved)
                          : fused_backward(by_head(gradient), parts, saved);
    for (at::Tensor& part : of_parts) part = part.transpose(1, 2);
    if (inputs.size() == 1) return {{as_map(at::stack(of_parts, 2).contiguous(), inputs)}};
    Gradients gradients;
    for (const at::Tensor& part : of_parts) {
      gradients.inputs.push_back(as_map(part.clone(at::MemoryFormat::Contiguous), inputs));
    }
    return gradients;
  }

 private:
  static constexpr size_t kSavedByPlain = 2;

  static at::Tensor as_map(const at::Tensor& by_token, Operands inputs) {
    const at::Tensor& map = inputs[0].stored;
    return by_token.view({map.size(0), map.size(1), map.size(2), -1});
  }

  [[nodiscard]] at::Tensor by_head(const at::Tensor& map) const {
    return map.flatten(1, 2).unflatten(2, {heads_, -1}).transpose(1, 2);
  }

  [[nodiscard]] Triple parts_of(Operands inputs) const {
    std::vector<at::Tensor> maps;
    for (const Operand& input : inputs) maps.push_back(input.real());
    if (maps.size() == 1) maps = maps[0].chunk(3, 3);
    return {by_head(maps[0]), by_head(maps[1]), by_head(maps[2])};
  }

  [[nodiscard]] Forward fused(const Triple& parts) const {
    const auto& [queries, keys, values] = parts;
    if (queries.is_cpu()) {
      const auto [result, log_sums] = at::_scaled_dot_product_flash_attention_for_cpu(
          queries, keys, values, 0, false, {}, scale_);
      return {result, {result, log_sums, {}, {}}};
    }
    const auto [result, log_sums, seed, offset] = at::_scaled_dot_product_efficient_attention(
        queries, keys, values, {}, /*compute_log_sumexp=*/true, 0, false, scale_);
    return {result, {result, log_sums, seed, offset}};
  }

  [[nodiscard]] Triple fused_backward(const at::Tensor& gradient, const Triple& parts,
                                      std::span<const at::Tensor> saved) const {
    const auto& [queries, keys, values] = parts;
    const auto first_three = [](const auto& all) {
      return Triple{std::get<0>(all), std::get<1>(all), std::get<2>(all)};
    };
    if (queries.is_cpu()) {
      return first_three(at::_scaled_dot_product_flash_attention_for_cpu_backward(
          gradient, queries, keys, values, saved[0], saved[1], 0, false, {}, scale_));
    }
    return first_three(at::_scaled_dot_product_efficient_attention_backward(
        gradient, queries, keys, values, {}, saved[0], saved[1], saved[2], saved[3], 0,
        {true, true, true, false}, false, scale_));
  }

  // It saves the probabilities, before and after their rounding.
  [[nodiscard]] Forward plain(const Triple& parts, const at::Tensor& grid) const {
    const auto& [queries, keys, values] = parts;
    const at::Tensor shares = queries.mul(scale_).matmul(keys.mT()).softmax(3, at::kFloat);
    at::Tensor rounded = shares;
    if (grid.defined()) {
      // Its fields are the scale, the zero point, and the lowest and highest code.
      rounded = shares.div(grid[0]).round_().clamp_max_(grid[3].sub(grid[1])).mul_(grid[0]);
    }
    rounded = rounded.to(values.scalar_type());
    return {rounded.matmul(values), {shares, rounded}};
  }

  // The gradient passes straight through the rounding.
  [[nodiscard]] Triple plain_backward(const at::Tensor& gradient, const Triple& parts,
                                      std::span<const at::Tensor> saved) const {
    const auto& [queries, keys, values] = parts;
    const at::Tensor of_shares = gradient.matmul(values.mT()).to(at::kFloat);
    const at::Tensor of_scores =
        at::_softmax_backward_data(of_shares, saved[0], 3, at::kFloat).to(keys.scalar_type());
    return {of_scores.matmul(keys).mul_(scale_), of_scores.mT().matmul(queries).mul_(scale_),
            saved[1].mT().matmul(gradient)};
  }

  int64_t heads_;
  double scale_;
};

}  // namespace

template <>
std::unique_ptr<Operator> implement(const op::Attention& kind, const OperatorSetup& /*setup*/) {
  return std::make_unique<Attention>(kind);
}

}  // namespace qat
