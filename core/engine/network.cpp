#include "core/engine/network.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/tensor.h>

#include <numeric>
#include <utility>

#include "core/base/error.h"
#include "core/ops/windows.h"
#include "core/ops/dropout.h"
#include "core/kernels/element_type.h"

namespace qat {
namespace {

// Adds gradients together until at most `count` are left.
void merge_gradients(std::vector<at::Tensor>& gradients, size_t count) {
  for (; gradients.size() > count; gradients.pop_back()) gradients.front().add_(gradients.back());
}

// Enough that a batch has several values beyond its 99.99th percentile.
constexpr int32_t kSamplesPerImage = 4096;

// A stride that shares no factor with the channel count visits every channel.
Sample sample_of(const at::Tensor& convolution) {
  Sample sample = {static_cast<int32_t>(convolution.size(0)),
                   static_cast<int32_t>(convolution[0].numel())};
  sample.stride = (sample.image_elements + kSamplesPerImage - 1) / kSamplesPerImage;
  while (std::gcd(sample.stride, convolution.size(3)) > 1) ++sample.stride;
  return sample;
}

}  // namespace

Network::Network(const Model& model, const Workspace& workspace, Kernels& kernels)
    : model_(model),
      graph_(model.graph()),
      workspace_(workspace),
      kernels_(kernels),
      constants_(graph_.size()) {
  for (NodeId id = 1; id < graph_.size(); ++id) {
    if (graph_[id].has_weights()) {
      constants_[id] = model.weights_of(workspace.staged_weights(), id);
    } else if (graph_[id].op == Op::kChannelSelect) {
      constants_[id] = at::tensor(graph_[id].selection, at::kLong).to(model.device());
    }
  }
}

at::Tensor Network::forward(const at::Tensor& images, const at::Tensor& dropout_keys,
                            const ForwardOptions& pass) {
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
  return in_real_units(values_[id].output.to(at::kFloat), id);
}

at::Tensor Network::in_real_units(const at::Tensor& values, NodeId id) const {
  const int quantizer = model_.placement()[id].output;
  if (grid_of(quantizer) == nullptr) return values;
  return values.mul(model_.grids()[quantizer][0].div(kCodeUnit));
}

void Network::run_forward(NodeId id, const at::Tensor& images, const at::Tensor& dropout_keys) {
  const Node& node = graph_[id];
  Values& values = values_[id];
  switch (node.op) {
    case Op::kMaxPool: {
      const Pooled pooled = max_pool(node.window, values_[node.input].output, &kernels_);
      values = {.convolution = pooled.positions, .output = pooled.values};
      return;
    }
    case Op::kChannelSelect:
      values.output = values_[node.input].output.index_select(3, constants_[id]);
      return;
    case Op::kInput: {
      const StepProfile::Scope timed(pass_.profile, StepPart::kData);
      values.convolution = images.to(scalar_type(workspace_.view().type)).contiguous();
      break;
    }
    default:
      values.convolution =
          node.has_weights() ? convolve_input(id, dropout_keys) : combine_inputs(id);
  }
  const StepProfile::Scope timed(pass_.profile,
                                 node.op == Op::kInput ? StepPart::kData : StepPart::kQuantization);
  const Epilogue epilogue = epilogue_of(id);
  if (const auto norm = batch_statistics_of(id, epilogue.rows)) {
    kernels_.normalize(epilogue, *norm, exchange_of(id));
  }
  if (epilogue.inner.histogram.counts != nullptr || epilogue.output.histogram.counts != nullptr) {
    kernels_.count_values(epilogue, sample_of(values.convolution));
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
    const StepProfile::Scope timed(pass_.profile, StepPart::kConvolution);
    return convolve(node, tensor, constants_[id], &kernels_);
  };
  if (!pass_.trains || node.input_dropout == 0) return convolved(input);
  Values& values = values_[id];
  values.dropout_mask =
      dropout_mask(dropout_keys, id, input[0].numel(), node.input_dropout).view_as(input);
  values.dropped_input = input.mul(values.dropout_mask);
  return convolved(values.dropped_input).div_(1 - node.input_dropout);
}

// What stands for the convolution in a node without weights. It is in the units of the node's
// input, but for a concatenation's, which is real.
at::Tensor Network::combine_inputs(NodeId id) const {
  const Node& node = graph_[id];
  const at::Tensor& input = values_[node.input].output;
  const auto real = [&](NodeId read) { return in_real_units(values_[read].output, read); };
  if (node.op == Op::kGlobalAveragePool) return input.mean({1, 2}, true);
  if (node.op == Op::kAveragePool) return average_pool(node.window, input);
  if (node.op == Op::kMultiply)
    return input.mul(real(node.others[0]).expand_as(input)).contiguous();
  if (node.op == Op::kPointwise) return input.clone();
  std::vector<at::Tensor> parts;
  for (const NodeId read : node.inputs()) parts.push_back(real(read));
  return at::cat(parts, 3).contiguous();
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
  if (node.only_moves_values()) {
    merge_gradients(values.gradients, 1);
    combination_backward(id, values.gradients[0]);
    return;
  }
  epilogue_backward(id);
  if (node.has_weights()) {
    convolution_backward(id, layer_done);
  } else {
    combination_backward(id, values.convolution);
  }
}

void Network::epilogue_backward(NodeId id) {
  const StepProfile::Scope timed(pass_.profile, StepPart::kQuantization);
  const Node& node = graph_[id];
  std::vector<at::Tensor>& gradients = values_[id].gradients;
  const Epilogue epilogue = epilogue_of(id);
  const NodePlacement& placed = model_.placement()[id];
  const bool has_soft_rounding = epilogue.output.grid != nullptr &&
                       model_.placement().quantizers[placed.output].spec.method().has_soft_rounding;
  const bool learns = epilogue.inner.sums != nullptr || epilogue.output.sums != nullptr;
  merge_gradients(gradients, has_soft_rounding || learns || is_curved(node.activation) ? 1 : 2);
  void* first = gradients[0].data_ptr();
  if (has_soft_rounding) kernels_.soften_gradient(epilogue, first);
  if (learns) kernels_.sum_range_gradients(epilogue, first);

  const std::optional<BatchStatistics> norm = batch_statistics_of(id, epilogue.rows);
  kernels_.backward(epilogue, {first, gradients.size() > 1 ? gradients[1].data_ptr() : nullptr},
                    norm ? &*norm : nullptr, exchange_of(id));
  if (node.residual != kNoNode) values_[node.residual].gradients.push_back(gradients[0]);
  gradients.clear();
}

void Network::combination_backward(NodeId id, const at::Tensor& gradient) {
  const Node& node = graph_[id];
  const at::Tensor& input = values_[node.input].output;
  const auto give = [&](NodeId read, const at::Tensor& part) {
    values_[read].gradients.push_back(part.contiguous());
  };
  switch (node.op) {
    case Op::kMaxPool:
      return give(node.input, max_pool_backward(node.window, gradient, input,
                                                values_[id].convolution, &kernels_));
    case Op::kChannelSelect:
      return give(node.input,
                  input.new_zeros(input.sizes()).index_copy_(3, constants_[id], gradient));
    case Op::kGlobalAveragePool:
      return give(node.input, gradient.div_(input.size(1) * input.size(2)).expand_as(input));
    case Op::kAveragePool:
      return give(node.input, average_pool_backward(node.window, gradient, input));
    case Op::kMultiply: {
      const NodeId other = node.others[0];
      const at::Tensor& factor = values_[other].output;
      give(other, in_real_units(gradient.mul(input).sum_to_size(factor.sizes()), node.input));
      return give(node.input, gradient.mul_(in_real_units(factor, other)));
    }
    case Op::kConcat: {
      int64_t first = 0;
      for (const NodeId read : node.inputs()) {
        // A slice that happens to be contiguous may not be aligned.
        give(read,
             gradient.narrow(3, first, graph_[read].channels).clone(at::MemoryFormat::Contiguous));
        first += graph_[read].channels;
      }
      return;
    }
    default:
      return give(node.input, gradient);
  }
}

void Network::convolution_backward(NodeId id, const LayerDone& layer_done) {
  const StepProfile::Scope timed(pass_.profile, StepPart::kConvolution);
  const Node& node = graph_[id];
  const Values& values = values_[id];
  Values& input = values_[node.input];
  const at::Tensor& gradient = values.convolution;
  const bool dropped = values.dropout_mask.defined();
  if (dropped) gradient.div_(1 - node.input_dropout);
  ConvolutionGradients gradients =
      convolve_backward(node, gradient, dropped ? values.dropped_input : input.output,
                        constants_[id], node.input != 0, &kernels_);
  if (node.input != 0) {
    input.gradients.push_back(dropped ? gradients.input.mul_(values.dropout_mask)
                                      : gradients.input);
  }
  layer_done(model_.slot(id).layer, std::move(gradients.weights));
}

const Grid* Network::grid_of(int quantizer) const {
  const bool started =
      pass_.mode.quantize && quantizer != kNoQuantizer &&
      pass_.mode.step >= model_.placement().quantizers[quantizer].spec.start_step;
  return started ? workspace_.view().grids + quantizer : nullptr;
}

Quantizer Network::quantizer_of(int index) const {
  if (index == kNoQuantizer) return {};
  const QuantizerMethod& method = model_.placement().quantizers[index].spec.method();
  Quantizer quantizer = {.grid = grid_of(index), .clips_only = method.clips_only};
  if (pass_.observes) quantizer.observed = workspace_.view().observed + index;
  if (!pass_.histograms.empty()) quantizer.histogram = pass_.histograms[index];
  if (pass_.learns_ranges && quantizer.grid != nullptr && method.learns_scale) {
    quantizer.sums = static_cast<RangeSums*>(workspace_.range_gradients().sums.data_ptr()) + index;
  }
  return quantizer;
}

Epilogue Network::epilogue_of(NodeId id) const {
  const Node& node = graph_[id];
  const Placement& placement = model_.placement();
  const NodePlacement& placed = placement[id];
  const ModelView& view = workspace_.view();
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
                       .inner = quantizer_of(placed.inner),
                       .activation = node.activation,
                       .leak = static_cast<float>(node.leak),
                       .output = placed.borrows_output ? Quantizer{grid_of(placed.output)}
                                                       : quantizer_of(placed.output),
                       .rounding = placement.numerics.rounding};
  if (node.op != Op::kInput && node.op != Op::kConcat) {
    epilogue.input_grid = grid_of(placement[node.input].output);
  }
  if (node.residual != kNoNode) {
    const at::Tensor& residual = values_[node.residual].output;
    TORCH_CHECK(residual.sizes() == convolution.sizes(), node.name, " adds maps of two sizes");
    epilogue.residual = residual.data_ptr();
    epilogue.residual_grid = grid_of(placement[node.residual].output);
  }
  return epilogue;
}

std::optional<BatchStatistics> Network::batch_statistics_of(NodeId id, int64_t rows) const {
  const auto& norm = graph_[id].norm;
  if (!norm || !pass_.mode.batch_statistics) return std::nullopt;
  if (rows * pass_.norm_ranks == 1) {
    throw InputError(
        "'{}' sees one value a channel, of which batch norm can take no statistics. Raise "
        "data.batch_size or data.image_size",
        norm->name);
  }
  return BatchStatistics{.eps = static_cast<float>(norm->eps),
                  .total_rows = rows * pass_.norm_ranks,
                  .statistics_weight = pass_.statistics_weight,
                  .synchronized = pass_.synchronizes_norm};
}

SumExchange Network::exchange_of(NodeId id) const {
  if (!pass_.sum_over_ranks) return {};
  const at::Tensor sums = workspace_.norm_sums().narrow(0, 0, 2 * graph_[id].channels);
  return {sums.data_ptr<double>(), [this, sums] {
            const StepProfile::Scope timed(pass_.profile, StepPart::kCommunication);
            pass_.sum_over_ranks(sums);
          }};
}

}  // namespace qat
