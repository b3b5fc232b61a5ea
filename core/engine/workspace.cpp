#include "core/engine/workspace.h"

#include <ATen/ops/from_blob.h>
#include <ATen/ops/full.h>
#include <ATen/ops/zeros.h>

#include "core/kernels/element_type.h"

namespace qat {
namespace {

// The rows of channel_terms_.
enum Term : uint8_t {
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

WeightLayer describe_layer(const Model& model, NodeId id) {
  const Node& node = model.graph()[id];
  const BatchNorm norm = node.norm.value_or(BatchNorm());
  return {.first_weight = model.slot(id).first_weight,
          .first_channel = static_cast<int32_t>(model.slot(id).first_channel),
          .channels = static_cast<int32_t>(node.channels),
          .fan_in = static_cast<int32_t>(model.graph().fan_in(id)),
          .input_quantizer = model.placement()[node.input].output,
          .weight_limit = static_cast<float>(model.placement()[id].weight_limit),
          .norm_eps = static_cast<float>(norm.eps),
          .norm_momentum = static_cast<float>(norm.momentum),
          .has_norm = node.norm.has_value()};
}

// A node without weights keeps these: the identity, or for the input its normalization.
at::Tensor initial_terms(int64_t channels, const Normalization& normalization) {
  at::Tensor terms = at::zeros({kTermCount, channels}, at::kFloat);
  terms[kGain].fill_(1);
  auto values = terms.accessor<float, 2>();
  for (int64_t c = 0; c < 3 * kInputPixelsPerRow; ++c) {
    const double stddev = normalization.stddev[c % 3];
    values[kGain][c] = static_cast<float>(1 / (255 * stddev));
    values[kShift][c] = static_cast<float>(-normalization.mean[c % 3] / stddev);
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
          .loss = all.narrow(0, maxima, 1)};
}

}  // namespace

Workspace::Workspace(const Model& model, ElementType type, const Normalization& normalization,
                     Use use) {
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
  channel_terms_ = initial_terms(channels, normalization).to(model.device());
  staged_weights_ = at::zeros(model.parameters().sizes(), options.dtype(scalar_type(type)));
  gradients_ =
      at::zeros({use == Use::kTraining ? model.parameters().numel() : 2 * channels}, options);
  norm_sums_ = at::zeros({2 * channels}, options.dtype(at::kDouble));
  tally_ = make_tally(model.grids().size(0), channels, options);

  auto* parameters = model.parameters().data_ptr<float>();
  auto* running = model.running_statistics().data_ptr<float>();
  auto* gradients = gradients_.data_ptr<float>();
  float* statistics = tally_.loss.data_ptr<float>() + 1;
  const auto term = [&](Term row) { return channel_terms_.data_ptr<float>() + row * channels; };
  view_ = {.channels = {.gamma = parameters,
                        .beta = parameters + channels,
                        .running_mean = running,
                        .running_variance = running + channels,
                        .weight_scale = model.weight_scales().data_ptr<float>(),
                        .gamma_gradient = gradients,
                        .beta_gradient = gradients + channels,
                        .batch_mean = statistics,
                        .batch_variance = statistics + channels,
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
           .ranges = static_cast<Extent*>(model.ranges().data_ptr()),
           .observed = static_cast<Extent*>(tally_.maxima.slice(0, 1).data_ptr()),
           .quantizer_count = static_cast<int32_t>(model.grids().size(0))};
}

}  // namespace qat
