#include "core/state/model.h"

#include <ATen/ops/ones.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <utility>

#include "core/kernels/arguments.h"

namespace qat {
namespace {

using Role = Parameter::Role;

int64_t aligned(int64_t count) { return (count + kAlignment - 1) / kAlignment * kAlignment; }

Grid unfitted_grid(const Scheme& scheme) {
  return {1, scheme.zero_point, scheme.code_min, scheme.code_max};
}

}  // namespace

Model::Model(Graph graph, Placement placement, at::Device device)
    : graph_(std::move(graph)), placement_(std::move(placement)), slots_(graph_.size()) {
  const int64_t parameter_count = assign_slots();
  const auto options = at::device(device).dtype(at::kFloat);
  const auto quantizers = static_cast<int64_t>(placement_.quantizers.size());
  parameters_ = at::zeros({parameter_count}, options);
  running_statistics_ = at::zeros({2, channel_count_}, options);
  running_statistics_[1].fill_(1);
  output_scales_ = at::ones({channel_count_}, options);
  weight_clips_ = at::ones({channel_count_}, options);
  ranges_ = at::zeros({quantizers, 2}, options);
  histogram_spans_ = at::zeros({quantizers, 2}, options);

  const at::Tensor grids = at::zeros({quantizers, 4}, at::kFloat);
  auto* grid = static_cast<Grid*>(grids.data_ptr());
  for (const ActivationQuantizer& quantizer : placement_.quantizers) {
    *grid++ = unfitted_grid(quantizer.spec.scheme);
  }
  grids_ = grids.to(device);

  const at::Tensor weight_grids = at::ones({channel_count_, 4}, at::kFloat);
  for (NodeId id = 0; id < graph_.size(); ++id) {
    if (const auto& spec = placement_[id].weights) {
      std::fill_n(static_cast<Grid*>(weight_grids.data_ptr()) + slots_[id].first_channel,
                  graph_.channels(id), unfitted_grid(spec->scheme));
    }
  }
  weight_grids_ = weight_grids.to(device);
}

int64_t Model::assign_slots() {
  for (NodeId id = 0; id < graph_.size(); ++id) {
    slots_[id].first_channel = channel_count_;
    channel_count_ += aligned(graph_.channels(id) * (id == 0 ? kInputPixelsPerRow : 1));
  }
  int64_t count = first_plain();
  for (NodeId id = 0; id < graph_.size(); ++id) {
    slots_[id].first_plain = count;
    for (const Parameter& parameter : graph_.parameters(id)) {
      if (parameter.role == Role::kPlain) count += aligned(element_count(parameter.shape));
    }
  }
  first_weight_ = count;
  int layers = 0;
  for (NodeId id = 0; id < graph_.size(); ++id) {
    if (!graph_[id].has_weights()) continue;
    slots_[id].first_weight = count;
    slots_[id].layer = layers++;
    count += aligned(element_count(graph_.weight_shape(id)));
  }
  return count;
}

at::Tensor Model::channels_of(const at::Tensor& array, NodeId id) const {
  return array.narrow(0, slot(id).first_channel, graph_.channels(id));
}

at::Tensor Model::weights_of(const at::Tensor& flat, NodeId id) const {
  const std::vector<int64_t>& shape = graph_.weight_shape(id);
  const at::Tensor weights = flat.narrow(0, slot(id).first_weight, element_count(shape));
  if (shape.size() == 2) return weights.view(shape);
  return weights.view({shape[0], shape[2], shape[3], shape[1]}).permute({0, 3, 1, 2});
}

std::vector<at::Tensor> Model::plain_parameters_of(const at::Tensor& flat, NodeId id) const {
  std::vector<at::Tensor> views;
  int64_t first = slot(id).first_plain;
  for (const Parameter& parameter : graph_.parameters(id)) {
    if (parameter.role != Role::kPlain) continue;
    views.push_back(flat.narrow(0, first, element_count(parameter.shape)).view(parameter.shape));
    first += aligned(views.back().numel());
  }
  return views;
}

at::Tensor Model::norm_factors(NodeId id) const {
  const BatchNorm* norm = graph_[id].norm();
  if (norm == nullptr) return parameters_.new_ones({graph_.channels(id)});
  return channels_of(parameters_, id)
      .div(channels_of(running_statistics_[1], id).add(norm->eps).sqrt());
}

NamedTensors Model::name_all(const at::Tensor& flat, const at::Tensor& statistics) const {
  const at::Tensor betas = flat.narrow(0, channel_count_, channel_count_);
  NamedTensors named;
  for (NodeId id = 0; id < graph_.size(); ++id) {
    const std::vector<at::Tensor> plain = plain_parameters_of(flat, id);
    auto next_plain = plain.begin();
    for (const auto& [name, shape, role, start, spread] : graph_.parameters(id)) {
      switch (role) {
        case Role::kWeights:
          named[name] = weights_of(flat, id);
          break;
        case Role::kGamma:
        case Role::kBeta:
          named[name] = channels_of(role == Role::kGamma ? flat : betas, id);
          break;
        case Role::kRunningMean:
        case Role::kRunningVariance:
          if (!statistics.defined()) break;
          named[name] = channels_of(statistics[role == Role::kRunningMean ? 0 : 1], id);
          break;
        case Role::kOutputScale:
          if (statistics.defined()) named[name] = channels_of(output_scales_, id);
          break;
        case Role::kPlain:
          named[name] = *next_plain++;
      }
    }
  }
  return named;
}

NamedTensors Model::name_parameters(const at::Tensor& flat) const { return name_all(flat, {}); }

NamedTensors Model::float_state() const { return name_all(parameters_, running_statistics_); }

NamedTensors Model::state() const {
  NamedTensors named = float_state();
  for (NodeId id = 0; id < graph_.size(); ++id) {
    const std::optional<QuantizerSpec>& spec = placement_[id].weights;
    if (!spec) continue;
    const std::string& name = graph_[id].name;
    const at::Tensor grids = channels_of(weight_grids_, id);
    named[name + ".weight_scale"] = grids.select(1, 0);
    if (!spec->scheme.symmetric) named[name + ".weight_zero_point"] = grids.select(1, 1);
    named[name + ".weight_clip"] = channels_of(weight_clips_, id);
  }
  for (int64_t index = 0; index < ranges_.size(0); ++index) {
    const std::string& name = placement_.quantizers[index].name;
    named[name + ".range"] = ranges_[index];
    named[name + ".scale"] = grids_[index][0];
    named[name + ".zero_point"] = grids_[index][1];
  }
  return named;
}

std::vector<at::Tensor> Model::buffers() const {
  return {parameters_, running_statistics_, output_scales_, weight_grids_, weight_clips_, ranges_,
          grids_,      histogram_spans_};
}

void Model::copy_state(const Model& source) const {
  const std::vector<at::Tensor> given = source.buffers();
  for (size_t index = 0; const at::Tensor& own : buffers()) own.copy_(given[index++]);
}

Model Model::copy_on(at::Device device) const {
  Model copy(graph_, placement_, device);
  copy.copy_state(*this);
  return copy;
}

}  // namespace qat
