#include "core/engine/network.h"

#include <ATen/ops/empty_like.h>

#include <numeric>
#include <utility>

#include "core/base/error.h"
#include "core/kernels/element_type.h"
#include "core/ops/make_operator.h"

namespace qat {
namespace {

// Adds gradients together until at most `count` are left.
void merge_gradients(std::vector<at::Tensor>& gradients, size_t count) {
  for (; gradients.size() > count; gradients.pop_back()) gradients.front().add_(gradients.back());
}

// Enough that a batch has several values beyond its 99.99th percentile.
constexpr int32_t kSamplesPerImage = 4096;

// A stride that shares no factor with the channel count visits every channel.
Sample sample_of(const at::Tensor& values) {
  Sample sample = {static_cast<int32_t>(values.size(0)), static_cast<int32_t>(values[0].numel())};
  sample.stride = (sample.image_elements + kSamplesPerImage - 1) / kSamplesPerImage;
  while (std::gcd(sample.stride, values.size(3)) > 1) ++sample.stride;
  return sample;
}

}  // namespace

Network::Network(const Model& model, const Workspace& workspace, Kernels& kernels)
    : model_(model), graph_(model.graph()), workspace_(workspace), kernels_(kernels) {
  for (NodeId id = 0; id < graph_.size(); ++id) {
    std::vector<at::Tensor> parameters =
        graph_[id].has_weights() ? std::vector{model.weights_of(workspace.staged_weights(), id)}
                                 : model.plain_parameters_of(model.parameters(), id);
    operators_.push_back(
        make_operator(graph_[id].op, {id, std::move(parameters), model.device(), &kernels}));
  }
  scales_ = model.grids().select(1, 0).unbind();
  is_read_as_steps_.assign(graph_.size(), true);
  is_read_as_steps_[graph_.output()] = false;
  for (NodeId id = 1; id < graph_.size(); ++id) {
    const auto& inputs = graph_[id].inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (i > 0 || !operators_[id]->takes_steps()) is_read_as_steps_[inputs[i]] = false;
    }
  }
}

at::Tensor Network::forward(const at::Tensor& images, const at::Tensor& dropout_keys,
                            const ForwardOptions& options) {
  dropout_keys_ = options.trains ? dropout_keys : at::Tensor();
  forward(graph_.all(), images, options);
  dropout_keys_.reset();
  return output_of(graph_.output()).flatten(1);
}

void Network::take_images(const at::Tensor& images) {
  const StepProfile::Scope timed(options_.profile, StepPart::kData);
  values_[0].forward.result = in_channels(images, workspace_.input_channels())
                                  .to(scalar_type(workspace_.view().type))
                                  .contiguous();
  TORCH_CHECK(values_[0].forward.result.size(3) == graph_.channels(0), "the images do not fit");
  epilogue_forward(0);
  values_[0].forward = {};
}

at::Tensor Network::forward(NodeRange nodes, const at::Tensor& input,
                            const ForwardOptions& options) {
  options_ = options;
  input_ = std::max(nodes.first - 1, 0);
  values_.assign(graph_.size(), {});
  if (nodes.first == 0) {
    take_images(input);
  } else {
    values_[input_].output = input;
  }
  for (NodeId id = input_ + 1; id <= nodes.last; ++id) {
    Values& values = values_[id];
    {
      const StepProfile::Scope timed = timed_operator(id);
      // Synchronized statistics need sums that do not depend on how the batch is split.
      const bool moments = graph_[id].norm() != nullptr && options.mode.batch_statistics &&
                           !options.synchronizes_norm;
      // A quantized model's forward pass is never rounded, not even in its float layers.
      const bool may_round = options.narrow_products && !options.mode.quantize;
      ForwardRequest request = {dropout_keys_, moments};
      const int inner = model_.placement()[id].inner;
      if (!graph_[id].has_weights() && grid_of(inner) != nullptr) {
        request.inner_grid = model_.grids()[inner];
      }
      values.forward = operators_[id]->forward(operands_of(id, may_round), request);
    }
    if (graph_[id].traits().moves_values) {
      values.output = std::move(values.forward.result);
    } else {
      const StepProfile::Scope timed(options_.profile, StepPart::kQuantization);
      epilogue_forward(id);
    }
    if (options.watch) options.watch(id, operand_of(id));
    if (options.trains) continue;
    values.forward = {};
    for (const NodeId done : graph_.last_read_by(id)) values_[done] = {};
  }
  return values_[nodes.last].output;
}

at::Tensor Network::output_of(NodeId id) const {
  const Operand output = operand_of(id);
  return output.to_real_units(output.widened().to(at::kFloat));
}

void Network::epilogue_forward(NodeId id) {
  const at::Tensor& result = values_[id].forward.result;
  Epilogue epilogue = epilogue_of(id);
  if (auto norm = batch_statistics_of(id, epilogue.rows)) {
    const at::Tensor& moments = values_[id].forward.moments;
    if (moments.defined()) norm->moments = moments.const_data_ptr<double>();
    kernels_.normalize(epilogue, *norm, exchange_of(id));
  }
  if (epilogue.inner.histogram.counts != nullptr || epilogue.output.histogram.counts != nullptr) {
    kernels_.count_values(epilogue, sample_of(result));
  }
  epilogue.writes_steps = is_read_as_steps_[id] && is_on_bytes(id);
  if (epilogue.writes_steps) {
    values_[id].output = at::empty_like(result, at::kShort);
  } else {
    const bool backward_needs_result = options_.trains && id != 0;
    values_[id].output = backward_needs_result ? at::empty_like(result) : result;
  }
  kernels_.forward(epilogue, values_[id].output.data_ptr());
}

void Network::backward(const at::Tensor& logit_gradient, const LayerDone& layer_done,
                       const OutputSeen& output_seen) {
  const at::Tensor& logits = values_.back().output;
  backward(graph_.all(), at::empty_like(logits).copy_(logit_gradient.view_as(logits)), layer_done,
           output_seen);
}

void Network::backward(NodeRange nodes, at::Tensor gradient, const LayerDone& layer_done,
                       const OutputSeen& output_seen) {
  values_[nodes.last].gradients = {std::move(gradient)};
  for (NodeId id = nodes.last; id > input_; --id) {
    Values& values = values_[id];
    values.output.reset();
    if (output_seen) {
      merge_gradients(values.gradients, 1);
      output_seen(id, values.gradients[0]);
    }
    if (graph_[id].traits().moves_values) {
      merge_gradients(values.gradients, 1);
      operator_backward(id, values.gradients[0], layer_done);
    } else {
      epilogue_backward(id);
      operator_backward(id, values.forward.result, layer_done);
    }
    values = {};
  }
  values_.clear();
}

void Network::epilogue_backward(NodeId id) {
  const StepProfile::Scope timed(options_.profile, StepPart::kQuantization);
  const Node& node = graph_[id];
  std::vector<at::Tensor>& gradients = values_[id].gradients;
  const Epilogue epilogue = epilogue_of(id);
  const Placement& placement = model_.placement();
  const bool rounds_softly =
      epilogue.output.grid != nullptr &&
      placement.quantizers[placement[id].output].spec.method().has_soft_rounding;
  const bool learns = epilogue.inner.sums != nullptr || epilogue.output.sums != nullptr;
  merge_gradients(gradients, rounds_softly || learns || is_curved(node.activation()) ? 1 : 2);
  void* first = gradients[0].data_ptr();
  if (rounds_softly) kernels_.soften_gradient(epilogue, first);
  if (learns) kernels_.sum_range_gradients(epilogue, first);

  const std::optional<BatchStatistics> norm = batch_statistics_of(id, epilogue.rows);
  kernels_.backward(epilogue, {first, gradients.size() > 1 ? gradients[1].data_ptr() : nullptr},
                    norm ? &*norm : nullptr, exchange_of(id));
  if (node.residual() != kNoNode) values_[node.residual()].gradients.push_back(gradients[0]);
  gradients.clear();
}

void Network::operator_backward(NodeId id, const at::Tensor& gradient,
                                const LayerDone& layer_done) {
  const StepProfile::Scope timed = timed_operator(id);
  const Node& node = graph_[id];
  auto [of_inputs, of_parameters] = operators_[id]->backward(
      gradient, operands_of(id, options_.narrow_products), values_[id].forward.saved);
  for (size_t i = 0; i < of_inputs.size(); ++i) {
    if (node.inputs[i] != input_)
      values_[node.inputs[i]].gradients.push_back(std::move(of_inputs[i]));
  }
  if (node.has_weights()) return layer_done(model_.slot(id).layer, std::move(of_parameters[0]));
  const std::vector<at::Tensor> sums = model_.plain_parameters_of(workspace_.gradients(), id);
  for (size_t i = 0; i < sums.size(); ++i) sums[i].add_(of_parameters[i]);
}

Operand Network::operand_of(NodeId id) const {
  const int quantizer = model_.placement()[id].output;
  return {values_[id].output, grid_of(quantizer) != nullptr ? scales_[quantizer] : at::Tensor(),
          id != input_, is_on_bytes(id)};
}

std::vector<Operand> Network::operands_of(NodeId id, bool may_round) const {
  std::vector<Operand> operands;
  for (const NodeId read : graph_[id].inputs) {
    operands.emplace_back(operand_of(read)).may_round = may_round;
  }
  return operands;
}

StepProfile::Scope Network::timed_operator(NodeId id) const {
  return {graph_[id].has_weights() ? options_.profile : nullptr, StepPart::kConvolution};
}

const Grid* Network::grid_of(int quantizer) const {
  const bool started =
      options_.mode.quantize && quantizer != kNoQuantizer &&
      options_.mode.step >= model_.placement().quantizers[quantizer].spec.start_step;
  return started ? workspace_.view().grids + quantizer : nullptr;
}

bool Network::is_on_bytes(NodeId id) const {
  const Placement& placement = model_.placement();
  const int quantizer = placement[id].output;
  return options_.narrow_products && kernels_.dense() != nullptr && grid_of(quantizer) != nullptr &&
         placement.quantizers[quantizer].spec.bits <= 8;
}

Quantizer Network::quantizer_of(int index) const {
  if (index == kNoQuantizer) return {};
  const QuantizerMethod& method = model_.placement().quantizers[index].spec.method();
  Quantizer quantizer = {.grid = grid_of(index), .clips_only = method.clips_only};
  if (options_.observes) quantizer.observed = workspace_.view().observed + index;
  if (!options_.histograms.empty()) quantizer.histogram = options_.histograms[index];
  if (options_.learns_ranges && quantizer.grid != nullptr &&
      (method.learns_scale || options_.learns_any_range)) {
    quantizer.sums = static_cast<RangeSums*>(workspace_.range_gradients().sums.data_ptr()) + index;
  }
  return quantizer;
}

Epilogue Network::epilogue_of(NodeId id) const {
  const Node& node = graph_[id];
  const Placement& placement = model_.placement();
  const NodePlacement& placed = placement[id];
  const ModelView& view = workspace_.view();
  const at::Tensor& result = values_[id].forward.result;
  int64_t channels = graph_.channels(id);
  if (id == 0 && result.numel() % (channels * kInputPixelsPerRow) == 0) {
    channels *= kInputPixelsPerRow;
  }
  const Nonlinearity nonlinearity =
      node.nonlinearity() != nullptr ? *node.nonlinearity() : Nonlinearity();
  Epilogue epilogue = {.type = view.type,
                       .rows = result.numel() / channels,
                       .channels = static_cast<int32_t>(channels),
                       .first_channel = static_cast<int32_t>(model_.slot(id).first_channel),
                       .arrays = view.channels,
                       .convolution = result.data_ptr(),
                       .inner = quantizer_of(node.has_weights() ? placed.inner : kNoQuantizer),
                       .activation = nonlinearity.activation,
                       .leak = static_cast<float>(nonlinearity.leak),
                       .output = placed.borrows_output ? Quantizer{grid_of(placed.output)}
                                                       : quantizer_of(placed.output),
                       .rounding = placement.numerics.rounding};
  if (id != 0 && !operators_[id]->gives_real_values()) {
    epilogue.input_grid = grid_of(placement[node.input()].output);
  }
  if (const NodeId residual = node.residual(); residual != kNoNode) {
    const at::Tensor& added = values_[residual].output;
    TORCH_CHECK(added.sizes() == result.sizes(), node.name, " adds maps of two sizes");
    epilogue.residual = added.data_ptr();
    epilogue.residual_grid = grid_of(placement[residual].output);
  }
  return epilogue;
}

std::optional<BatchStatistics> Network::batch_statistics_of(NodeId id, int64_t rows) const {
  const BatchNorm* norm = graph_[id].norm();
  if (norm == nullptr || !options_.mode.batch_statistics) return std::nullopt;
  if (rows * options_.norm_ranks == 1) {
    throw InputError(
        "'{}' sees one value a channel, of which batch norm can take no statistics. Raise "
        "data.batch_size or data.image_size",
        norm->name);
  }
  return BatchStatistics{.eps = static_cast<float>(norm->eps),
                         .total_rows = rows * options_.norm_ranks,
                         .statistics_weight = options_.statistics_weight,
                         .synchronized = options_.synchronizes_norm};
}

SumExchange Network::exchange_of(NodeId id) const {
  if (!options_.sum_over_ranks) return {};
  const at::Tensor sums = workspace_.norm_sums().narrow(0, 0, 2 * graph_.channels(id));
  return {sums.data_ptr<double>(), [this, sums] {
            const StepProfile::Scope timed(options_.profile, StepPart::kCommunication);
            options_.sum_over_ranks(sums);
          }};
}

}  // namespace qat
