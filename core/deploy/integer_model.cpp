#include "core/deploy/integer_model.h"

#include <ATen/ops/empty.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "core/base/error.h"

namespace qat {
namespace {

bool is_valid_scale(float scale) { return std::isfinite(scale) && scale > 0; }

// Turns one layer of a model on the CPU into its deployed form.
class LayerRounder {
 public:
  LayerRounder(const Model& model, NodeId id)
      : model_(model),
        id_(id),
        node_(model.graph()[id]),
        channels_(model.graph().channels(id)),
        numerics_(model.placement().numerics) {
    const int64_t stride = model.channel_count();
    const int64_t first = model.slot(id).first_channel;
    const float* gamma = model.parameters().const_data_ptr<float>() + first;
    const float* mean = model.running_statistics().const_data_ptr<float>() + first;
    grids_ = static_cast<const Grid*>(model.weight_grids().const_data_ptr()) + first;
    const std::optional<BatchNorm>& norm = node_.weights()->norm;
    const auto eps = static_cast<float>(norm ? norm->eps : 0);
    for (int64_t c = 0; c < channels_; ++c) {
      const float beta = gamma[stride + c];
      norms_.push_back(norm ? fold_norm(gamma[c], beta, mean[c], mean[stride + c], eps)
                            : FoldedNorm{1, beta});
    }
  }

  void fill(IntegerNode& result, const std::optional<Grid>& input) const {
    const std::optional<QuantizerSpec>& spec = model_.placement()[id_].weights;
    const bool folds = !spec || numerics_.folds_norm;
    result.weights = weights(spec, folds);
    if (!folds && node_.norm() != nullptr) result.gains = column(&FoldedNorm::factor);
    const int bias_bits = model_.placement().bias_bits(model_.graph(), id_);
    result.biases = input && bias_bits > 0 ? integer_biases(input->scale, bias_limit(bias_bits))
                                           : column(&FoldedNorm::bias);
    if (!spec) return;
    const at::Tensor grids = model_.channels_of(model_.weight_grids(), id_);
    result.weight_scales = grids.select(1, 0).clone(at::MemoryFormat::Contiguous);
    if (spec->scheme.has_zero_point()) {
      result.weight_zero_points = grids.select(1, 1).to(at::kInt);
    }
  }

 private:
  [[nodiscard]] at::Tensor column(float FoldedNorm::* member) const {
    at::Tensor values = at::empty({channels_}, at::kFloat);
    std::ranges::transform(norms_, values.data_ptr<float>(), member);
    return values;
  }

  [[nodiscard]] at::Tensor weights(const std::optional<QuantizerSpec>& spec, bool folds) const {
    at::Tensor values =
        model_.weights_of(model_.parameters(), id_).clone(at::MemoryFormat::Contiguous);
    const int64_t fan_in = model_.graph().fan_in(id_);
    const bool tanh_weights = spec && spec->method().tanh_weights;
    for (int64_t c = 0; c < channels_; ++c) {
      if (!is_valid_scale(grids_[c].scale)) fail(c);
      const Coder coder(grids_[c], numerics_.weight_rounding);
      const float fold = folds ? norms_[c].factor : 1.0F;
      for (float& weight : std::span(values.data_ptr<float>() + c * fan_in, fan_in)) {
        weight = (tanh_weights ? hyperbolic_tangent(weight) : weight) * fold;
        if (spec) weight = coder.steps(weight) + grids_[c].zero_point;
      }
    }
    return spec ? values.to(code_type(spec->scheme)) : values;
  }

  [[nodiscard]] at::Tensor integer_biases(float input_scale, float limit) const {
    const float largest = column(&FoldedNorm::bias).abs().max().item<float>();
    at::Tensor biases = at::empty({channels_}, at::kInt);
    for (int64_t c = 0; c < channels_; ++c) {
      const float bias = numerics_.short_biases
                             ? short_bias(norms_[c].bias, largest, numerics_.weight_rounding)
                             : norms_[c].bias;
      const double code =
          std::nearbyint(static_cast<double>(bias) / (input_scale * grids_[c].scale));
      // A scale may have been raised until the bias just fitted, and rounding can then add to it.
      if (!(std::abs(code) <= 2.0 * limit)) fail(c);
      biases.data_ptr<int32_t>()[c] = static_cast<int32_t>(std::clamp<double>(code, -limit, limit));
    }
    return biases;
  }

  [[noreturn]] void fail(int64_t c) const {
    throw RunError("channel {} of '{}' has no valid int8 form: weight scale {}, bias {}", c,
                   node_.name, grids_[c].scale, norms_[c].bias);
  }

  const Model& model_;
  NodeId id_;
  const Node& node_;
  int64_t channels_;
  Numerics numerics_;
  const Grid* grids_ = nullptr;
  std::vector<FoldedNorm> norms_;
};

}  // namespace

at::Tensor IntegerNode::weight_steps() const {
  at::Tensor steps = weights.to(at::kFloat);
  if (!weight_zero_points.defined()) return steps;
  return steps.flatten(1).sub(weight_zero_points.unsqueeze(1)).view(weights.sizes());
}

at::ScalarType code_type(const Scheme& scheme) {
  if (scheme.code_max - scheme.code_min > 255) return at::kInt;
  return scheme.code_min < 0 ? at::kChar : at::kByte;
}

IntegerModel to_integer_model(const Model& model) {
  if (!model.device().is_cpu()) return to_integer_model(model.copy_on(at::kCPU));
  const Placement& placement = model.placement();
  const auto grid_of = [&](int quantizer) -> std::optional<Grid> {
    if (quantizer == kNoQuantizer) return std::nullopt;
    const Grid grid = static_cast<const Grid*>(model.grids().const_data_ptr())[quantizer];
    if (!is_valid_scale(grid.scale)) {
      throw RunError("'{}' has the invalid scale {}", placement.quantizers[quantizer].name,
                     grid.scale);
    }
    return grid;
  };

  IntegerModel result = {model.graph(), {}, placement};
  for (NodeId id = 0; id < result.graph.size(); ++id) {
    IntegerNode node = {.inner = grid_of(placement[id].inner),
                        .output = grid_of(placement[id].output)};
    if (result.graph[id].has_weights()) {
      LayerRounder(model, id).fill(node, result.nodes[result.graph[id].input()].output);
    }
    if (result.graph[id].rescales()) {
      node.output_scales = model.channels_of(model.output_scales(), id).clone();
    }
    for (const at::Tensor& parameter : model.plain_parameters_of(model.parameters(), id)) {
      node.plain_parameters.push_back(parameter.clone());
    }
    result.nodes.push_back(std::move(node));
  }
  return result;
}

}  // namespace qat
