#include "core/engine/integer_model.h"

#include <ATen/ops/empty.h>

#include <cmath>

#include "core/base/error.h"

namespace qat {
namespace {

bool is_valid_scale(float scale) { return std::isfinite(scale) && scale > 0; }

// A copy of the model's state in the host's memory.
struct HostState {
  at::Tensor parameters;
  at::Tensor running;
  at::Tensor weight_scales;
};

void round_weights(const Model& model, const HostState& state, NodeId id, float input_scale,
                   IntegerNode& result) {
  const Node& node = model.graph()[id];
  const int64_t fan_in = model.graph().fan_in(id);
  const auto limit = static_cast<float>(model.placement()[id].weight_limit);
  const at::Tensor weights = model.weights_of(state.parameters, id).contiguous();
  result.weights = at::empty(weights.sizes(), at::kChar);
  result.weight_scales = model.channels_of(state.weight_scales, id).clone();
  result.biases = at::empty({node.channels}, at::kInt);

  const int64_t stride = model.channel_count();
  const float* gamma = state.parameters.const_data_ptr<float>() + model.slot(id).first_channel;
  const float* mean = state.running.const_data_ptr<float>() + model.slot(id).first_channel;
  for (int64_t c = 0; c < node.channels; ++c) {
    const float beta = gamma[stride + c];
    const FoldedNorm norm = node.norm ? fold_norm(gamma[c], beta, mean[c], mean[stride + c],
                                                  static_cast<float>(node.norm->eps))
                                      : FoldedNorm{1, beta};
    const float scale = result.weight_scales.const_data_ptr<float>()[c];
    const double bias = std::nearbyint(static_cast<double>(norm.bias) / (input_scale * scale));
    // The margin covers the rounding of a scale that was raised until the bias just fitted.
    if (!is_valid_scale(scale) || !(std::abs(bias) <= 1.001 * kMaxBiasCode)) {
      throw RunError("channel {} of '{}' has no valid int8 form: weight scale {}, bias {}", c,
                     node.name, scale, norm.bias);
    }
    result.biases.data_ptr<int32_t>()[c] = static_cast<int32_t>(bias);
    const float* row = weights.const_data_ptr<float>() + c * fan_in;
    int8_t* codes = result.weights.data_ptr<int8_t>() + c * fan_in;
    const float inverse_scale = 1 / scale;
    for (int64_t i = 0; i < fan_in; ++i) {
      codes[i] = static_cast<int8_t>(weight_code(row[i] * norm.factor, inverse_scale, limit));
    }
  }
}

}  // namespace

Grid IntegerModel::output_grid(NodeId id) const {
  const std::optional<Grid>& grid = nodes[id].output;
  if (!grid) throw InputError("layer '{}' is read by another but has no scale", graph[id].name);
  return *grid;
}

IntegerModel to_integer_model(const Model& model) {
  const HostState state = {model.parameters().cpu(), model.running_statistics().cpu(),
                           model.weight_scales().cpu()};
  const at::Tensor grids = model.grids().cpu();
  const auto grid_of = [&](int quantizer) -> std::optional<Grid> {
    if (quantizer == kNoQuantizer) return std::nullopt;
    const Grid grid = static_cast<const Grid*>(grids.const_data_ptr())[quantizer];
    if (!is_valid_scale(grid.scale)) {
      throw RunError("'{}' has the invalid scale {}", model.placement().quantizers[quantizer].name,
                     grid.scale);
    }
    return grid;
  };

  IntegerModel result = {model.graph(), {}};
  for (NodeId id = 0; id < result.graph.size(); ++id) {
    IntegerNode node = {.before_add = grid_of(model.placement()[id].before_add),
                        .output = grid_of(model.placement()[id].output)};
    if (result.graph[id].has_weights()) {
      round_weights(model, state, id, result.output_grid(result.graph[id].input).scale, node);
    }
    result.nodes.push_back(std::move(node));
  }
  return result;
}

}  // namespace qat
