#include "core/state/workspace.h"

#include <ATen/ops/from_blob.h>
#include <ATen/ops/full.h>
#include <ATen/ops/zeros.h>

#include "core/kernels/element_type.h"

namespace qat {
namespace {

// The rows of channel_terms_.
enum Term : uint8_t {
  kWeightBelow,
  kWeightAbove,
  kLeastScale,
  kGain,
  kShift,
  kUnfold,
  kCoded,
  kMean,
  kInverseDeviation,
  kGradientSum,
  kGradientMoment,
  kSlope,
  kOffset,
  kTermCount,
};

constexpr int kMaxOscillatingBits = 4;

WeightLayer describe_layer(const Model& model, NodeId id) {
  const Node& node = model.graph()[id];
  const Placement& placement = model.placement();
  const BatchNorm norm = node.weights()->norm.value_or(BatchNorm());
  WeightLayer layer = {.first_weight = model.slot(id).first_weight,
                       .first_channel = static_cast<int32_t>(model.slot(id).first_channel),
                       .channels = static_cast<int32_t>(model.graph().channels(id)),
                       .fan_in = static_cast<int32_t>(model.graph().fan_in(id)),
                       .norm_eps = static_cast<float>(norm.eps),
                       .norm_momentum = static_cast<float>(norm.momentum),
                       .has_norm = node.norm() != nullptr};
  if (const int input = placement[node.input()].output; input != kNoQuantizer) {
    layer.input_quantizer = input;
    layer.input_start_step = static_cast<int32_t>(placement.quantizers[input].spec.start_step);
  }
  const std::optional<QuantizerSpec>& spec = placement[id].weights;
  if (!spec) return layer;

  const QuantizerMethod& method = spec->method();
  const int bias_bits = placement.bias_bits(model.graph(), id);
  layer.start_step = static_cast<int32_t>(spec->start_step);
  layer.scheme = spec->scheme;
  layer.rounding = placement.numerics.weight_rounding;
  layer.per_channel = spec->per_channel;
  layer.folds_norm = layer.has_norm && placement.numerics.folds_norm;
  layer.bias_limit = bias_bits > 0 ? bias_limit(bias_bits) : 0;
  layer.short_biases = bias_bits > 0 && placement.numerics.short_biases;
  layer.learns_scale = method.learns_scale;
  layer.clips_only = method.clips_only;
  layer.has_soft_rounding = method.has_soft_rounding;
  layer.tanh_weights = method.tanh_weights;
  layer.oscillates = spec->bits <= kMaxOscillatingBits && !method.tanh_weights;
  return layer;
}

// A node without weights keeps these: the identity, or for the input its normalization.
at::Tensor initial_terms(const Model& model, const Normalization& normalization) {
  const int64_t colours = model.graph().channels(0);
  const op::Input& input = model.graph().input();
  at::Tensor terms = at::zeros({kTermCount, model.channel_count()}, at::kFloat);
  terms[kGain].fill_(1);
  auto values = terms.accessor<float, 2>();
  for (int64_t c = 0; c < colours * kInputPixelsPerRow; ++c) {
    const int64_t colour = c % colours;
    const double stddev =
        normalization.stddev[colour] / (input.normalizes() ? input.scales[colour] : 1);
    values[kGain][c] = static_cast<float>(1 / (255 * stddev));
    values[kShift][c] = static_cast<float>(-normalization.mean[colour] / stddev);
    if (input.normalizes()) values[kShift][c] += input.shifts[colour];
  }
  return terms;
}

Tally make_tally(int64_t quantizers, int64_t channels, const at::TensorOptions& options) {
  const int64_t maxima = 1 + 2 * quantizers;
  const at::Tensor all = at::zeros({maxima + 1 + 2 * channels}, options);
  return {.all = all,
          .maxima = all.slice(0, 0, maxima),
          .sums = all.slice(0, maxima),
          .request = all.narrow(0, 0, 1),
          .observed = all.slice(0, 1, maxima).view({quantizers, 2}),
          .loss = all.narrow(0, maxima, 1),
          .statistics = all.slice(0, maxima + 1).view({2, channels})};
}

RangeGradients make_range_gradients(int64_t quantizers, int64_t channels,
                                    const at::TensorOptions& options) {
  const at::Tensor all = at::zeros({3 * quantizers + channels}, options);
  return {all, all.slice(0, 0, 3 * quantizers).view({quantizers, 3}), all.slice(0, 3 * quantizers)};
}

}  // namespace

Workspace::Workspace(const Model& model, ElementType type, const Normalization& normalization,
                     Use use)
    : input_channels_(normalization.channels) {
  const int64_t channels = model.channel_count();
  const at::TensorOptions options = model.parameters().options();
  const at::Tensor layer_of_channel = at::full({channels}, -1, at::kInt);
  for (NodeId id = 0; id < model.graph().size(); ++id) {
    if (!model.graph()[id].has_weights()) continue;
    host_layers_.push_back(describe_layer(model, id));
    model.channels_of(layer_of_channel, id).fill_(model.slot(id).layer);
  }
  const auto table_bytes = static_cast<int64_t>(host_layers_.size() * sizeof(WeightLayer));
  layers_ = at::from_blob(host_layers_.data(), {table_bytes}, at::kByte).to(model.device());
  layer_of_channel_ = layer_of_channel.to(model.device());
  channel_terms_ = initial_terms(model, normalization).to(model.device());
  staged_weights_ = at::zeros(model.parameters().sizes(), options.dtype(scalar_type(type)));
  gradients_ =
      at::zeros({use == Use::kTraining ? model.parameters().numel() : 2 * channels}, options);
  norm_sums_ = at::zeros({2 * channels}, options.dtype(at::kDouble));
  tally_ = make_tally(model.grids().size(0), channels, options);
  range_gradients_ = make_range_gradients(model.grids().size(0), channels, options);

  auto* parameters = model.parameters().data_ptr<float>();
  auto* running = model.running_statistics().data_ptr<float>();
  auto* gradients = gradients_.data_ptr<float>();
  float* statistics = tally_.statistics.data_ptr<float>();
  const auto term = [&](Term row) { return channel_terms_.data_ptr<float>() + row * channels; };
  view_ = {.channels = {.gamma = parameters,
                        .beta = parameters + channels,
                        .running_mean = running,
                        .running_variance = running + channels,
                        .output_scale = model.output_scales().data_ptr<float>(),
                        .weight_grid = static_cast<Grid*>(model.weight_grids().data_ptr()),
                        .weight_clip = model.weight_clips().data_ptr<float>(),
                        .gamma_gradient = gradients,
                        .beta_gradient = gradients + channels,
                        .batch_mean = statistics,
                        .batch_variance = statistics + channels,
                        .stretch_gradient = range_gradients_.stretches.data_ptr<float>(),
                        .weight_below = term(kWeightBelow),
                        .weight_above = term(kWeightAbove),
                        .least_scale = term(kLeastScale),
                        .gain = term(kGain),
                        .shift = term(kShift),
                        .unfold = term(kUnfold),
                        .coded = term(kCoded),
                        .mean = term(kMean),
                        .inverse_deviation = term(kInverseDeviation),
                        .gradient_sum = term(kGradientSum),
                        .gradient_moment = term(kGradientMoment),
                        .slope = term(kSlope),
                        .offset = term(kOffset)},
           .channel_count = static_cast<int32_t>(channels),
           .layer_of_channel = layer_of_channel_.data_ptr<int32_t>(),
           .layers = static_cast<const WeightLayer*>(layers_.data_ptr()),
           .host_layers = host_layers_.data(),
           .layer_count = static_cast<int32_t>(host_layers_.size()),
           .weights = parameters,
           .weight_gradients = gradients,
           .staged_weights = staged_weights_.data_ptr(),
           .type = type,
           .grids = static_cast<Grid*>(model.grids().data_ptr()),
           .ranges = static_cast<ValueRange*>(model.ranges().data_ptr()),
           .observed = static_cast<ValueRange*>(tally_.observed.data_ptr()),
           .quantizer_count = static_cast<int32_t>(model.grids().size(0))};
}

PartialView Workspace::view_of(const Model& model, NodeRange nodes) const {
  PartialView part = {view_, layer_of_channel_.new_full(layer_of_channel_.sizes(), -1)};
  ModelView& view = part.view;
  view.layer_of_channel = part.layer_of_channel.data_ptr<int32_t>();
  view.layer_count = 0;
  for (const NodeId id : nodes.ids()) {
    if (!model.graph()[id].has_weights()) continue;
    if (view.layer_count == 0) {
      view.layers += model.slot(id).layer;
      view.host_layers += model.slot(id).layer;
    }
    model.channels_of(part.layer_of_channel, id).fill_(view.layer_count++);
  }
  return part;
}

ChannelTerms Workspace::terms_of(const Model& model, NodeId id) const {
  const auto own = [&](Term row) { return model.channels_of(channel_terms_[row], id); };
  return {own(kGain), own(kShift), own(kGradientSum), own(kGradientMoment)};
}

}  // namespace qat
