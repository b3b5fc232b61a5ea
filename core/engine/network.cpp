#include "core/engine/network.h"

#include <ATen/ops/empty_like.h>

#include <utility>

#include "core/base/error.h"
#include "core/engine/convolution.h"
#include "core/engine/dropout.h"
#include "core/kernels/element_type.h"

namespace qat {
namespace {

// Adds gradients together until at most `count` are left.
void merge_gradients(std::vector<at::Tensor>& gradients, size_t count) {
  for (; gradients.size() > count; gradients.pop_back()) gradients.front().add_(gradients.back());
}

}  // namespace

Network::Network(const Model& model, const Workspace& workspace, Kernels& kernels)
    : model_(model),
      graph_(model.graph()),
      workspace_(workspace),
      kernels_(kernels),
      staged_weights_(graph_.size()) {
  for (NodeId id = 1; id < graph_.size(); ++id) {
    if (graph_[id].has_weights()) {
      staged_weights_[id] = model.weights_of(workspace.staged_weights(), id);
    }
  }
}

at::Tensor Network::forward(const at::Tensor& images, const at::Tensor& dropout_keys,
                            const Pass& pass) {
  pass_ = pass;
  values_.assign(graph_.size(), {});
  for (NodeId id = 0; id < graph_.size(); ++id) {
    run_forward(id, images, dropout_keys);
    if (pass.trains) continue;
    values_[id].convolution.reset();
    for (const NodeId done : graph_.last_read_by(id)) values_[done] = {};
  }
  return output_of(graph_.output()).flatten(1);
}

at::Tensor Network::output_of(NodeId id) const {
  at::Tensor stored = values_[id].output.to(at::kFloat);
  const int quantizer = model_.placement()[id].output;
  if (grid_of(quantizer) == nullptr) return stored;
  return stored.mul(model_.grids()[quantizer][0].div(kCodeUnit));
}

void Network::run_forward(NodeId id, const at::Tensor& images, const at::Tensor& dropout_keys) {
  const Node& node = graph_[id];
  Values& values = values_[id];
  switch (node.op) {
    case Op::kMaxPool: {
      const Pooled pooled = max_pool(node.window, values_[node.input].output, kernels_.windows());
      values = {.convolution = pooled.positions, .output = pooled.values};
      return;
    }
    case Op::kInput:
      values.convolution = images.to(scalar_type(workspace_.view().type)).contiguous();
      break;
    case Op::kGlobalAveragePool:
      values.convolution = values_[node.input].output.mean({1, 2}, true);
      break;
    case Op::kConv:
    case Op::kLinear:
      values.convolution = convolve_input(id, dropout_keys);
      break;
  }
  const Epilogue epilogue = epilogue_of(id);
  if (const auto norm = live_norm_of(id, epilogue.rows)) {
    kernels_.normalize(epilogue, *norm, exchange_of(id));
  }
  const bool keeps_convolution = pass_.trains && node.op != Op::kInput;
  values.output = keeps_convolution ? at::empty_like(values.convolution) : values.convolution;
  kernels_.forward(epilogue, values.output.data_ptr());
}

// Dropout's mask keeps the input on its grid, so its factor goes on the product.
at::Tensor Network::convolve_input(NodeId id, const at::Tensor& dropout_keys) {
  const Node& node = graph_[id];
  const at::Tensor& input = values_[node.input].output;
  const auto convolved = [&](const at::Tensor& tensor) {
    return convolve(node, tensor, staged_weights_[id], kernels_.windows());
  };
  if (!pass_.trains || node.input_dropout == 0) return convolved(input);
  Values& values = values_[id];
  values.dropout_mask =
      dropout_mask(dropout_keys, id, input[0].numel(), node.input_dropout).view_as(input);
  values.dropped_input = input.mul(values.dropout_mask);
  return convolved(values.dropped_input).div_(1 - node.input_dropout);
}

void Network::backward(const at::Tensor& logit_gradient, const LayerDone& layer_done) {
  Values& last = values_.back();
  last.gradients = {at::empty_like(last.output).copy_(logit_gradient.view_as(last.output))};
  for (NodeId id = graph_.output(); id > 0; --id) {
    values_[id].output.reset();
    run_backward(id, layer_done);
    values_[id] = {};
  }
  values_.clear();
}

void Network::run_backward(NodeId id, const LayerDone& layer_done) {
  const Node& node = graph_[id];
  Values& values = values_[id];
  Values& input = values_[node.input];
  if (node.op == Op::kMaxPool) {
    merge_gradients(values.gradients, 1);
    input.gradients.push_back(max_pool_backward(node.window, values.gradients[0], input.output,
                                                values.convolution, kernels_.windows()));
    return;
  }

  merge_gradients(values.gradients, 2);
  const Epilogue epilogue = epilogue_of(id);
  const std::optional<LiveNorm> norm = live_norm_of(id, epilogue.rows);
  kernels_.backward(epilogue,
                    {values.gradients[0].data_ptr(),
                     values.gradients.size() > 1 ? values.gradients[1].data_ptr() : nullptr},
                    norm ? &*norm : nullptr, exchange_of(id));
  if (node.residual != kNoNode) values_[node.residual].gradients.push_back(values.gradients[0]);
  values.gradients.clear();

  const at::Tensor& gradient = values.convolution;
  if (node.op == Op::kGlobalAveragePool) {
    const int64_t area = input.output.size(1) * input.output.size(2);
    input.gradients.push_back(gradient.div_(area).expand_as(input.output).contiguous());
    return;
  }
  const bool dropped = values.dropout_mask.defined();
  if (dropped) gradient.div_(1 - node.input_dropout);
  ConvolutionGradients gradients =
      convolve_backward(node, gradient, dropped ? values.dropped_input : input.output,
                        staged_weights_[id], node.input != 0, kernels_.windows());
  if (node.input != 0) {
    input.gradients.push_back(dropped ? gradients.input.mul_(values.dropout_mask)
                                      : gradients.input);
  }
  layer_done(model_.slot(id).layer, std::move(gradients.weights));
}

const Grid* Network::grid_of(int quantizer) const {
  return pass_.mode.quantize && quantizer != kNoQuantizer ? workspace_.view().grids + quantizer
                                                          : nullptr;
}

Epilogue Network::epilogue_of(NodeId id) const {
  const Node& node = graph_[id];
  const Placement& placement = model_.placement();
  const ModelView& view = workspace_.view();
  const auto quantizer = [&](int index) -> Quantizer {
    return {grid_of(index),
            pass_.observes && index != kNoQuantizer ? view.observed + index : nullptr};
  };

  const at::Tensor& convolution = values_[id].convolution;
  int64_t channels = node.channels;
  if (node.op == Op::kInput && convolution.numel() % (channels * kInputPixelsPerRow) == 0) {
    channels *= kInputPixelsPerRow;
  }
  Epilogue epilogue = {.type = view.type,
                       .rows = convolution.numel() / channels,
                       .channels = static_cast<int32_t>(channels),
                       .first_channel = static_cast<int32_t>(model_.slot(id).first_channel),
                       .arrays = view.channels,
                       .convolution = convolution.data_ptr(),
                       .before_add = quantizer(placement[id].before_add),
                       .output = quantizer(placement[id].output)};
  if (node.input != kNoNode) epilogue.input_grid = grid_of(placement[node.input].output);
  if (node.residual != kNoNode) {
    const at::Tensor& residual = values_[node.residual].output;
    TORCH_CHECK(residual.sizes() == convolution.sizes(), node.name, " adds maps of two sizes");
    epilogue.residual = residual.data_ptr();
    epilogue.residual_grid = grid_of(placement[node.residual].output);
  }
  if (node.activation != Activation::kNone) epilogue.activation_min = 0;
  if (node.activation == Activation::kRelu6) epilogue.activation_max = 6;
  return epilogue;
}

std::optional<LiveNorm> Network::live_norm_of(NodeId id, int64_t rows) const {
  const auto& norm = graph_[id].norm;
  if (!norm || !pass_.mode.live_norm) return std::nullopt;
  if (rows * pass_.norm_ranks == 1) {
    throw InputError(
        "'{}' sees one value a channel, of which batch norm can take no statistics. Raise "
        "data.batch_size or data.image_size",
        norm->name);
  }
  return LiveNorm{.eps = static_cast<float>(norm->eps),
                  .total_rows = rows * pass_.norm_ranks,
                  .statistics_weight = pass_.statistics_weight};
}

SumExchange Network::exchange_of(NodeId id) const {
  if (!pass_.sum_over_ranks) return {};
  const at::Tensor sums = workspace_.norm_sums().narrow(0, 0, 2 * graph_[id].channels);
  return {sums.data_ptr<double>(), [this, sums] { pass_.sum_over_ranks(sums); }};
}

}  // namespace qat
