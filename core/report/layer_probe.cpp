#include "core/report/layer_probe.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/quant/rules.h"
#include "core/report/cost_estimator.h"
#include "core/report/deviation.h"
#include "core/state/small_parts.h"

namespace qat {
namespace {

// A batch keeps the output of every layer, three times over.
constexpr int64_t kBatchPixels = int64_t{4} * 224 * 224;

// Measuring a layer takes half a forward pass. Estimating all takes six, whatever their number.
constexpr size_t kMostWithoutEstimates = 24;
constexpr size_t kMeasuredAfterEstimates = 8;

enum class InnerGrids : uint8_t { kKept, kDropped };

IntegerModel without_output_grids(IntegerModel model, InnerGrids inner) {
  // From the last layer down, since a bias is in steps of its input's grid.
  for (NodeId id = model.graph.output(); id >= 0; --id) {
    IntegerNode& node = model.nodes[id];
    if (node.biases.defined() && !node.biases.is_floating_point()) {
      const Grid input = model.nodes[model.graph[id].input()].output.value_or(Grid());
      node.biases = node.weight_scales.mul(input.scale).mul(node.biases);
    }
    if (node.weights.defined()) {
      // So that all simulations of the result share one copy as floats.
      node.weights = node.weight_steps();
      node.weight_zero_points.reset();
    }
    node.output.reset();
    if (inner == InnerGrids::kDropped) node.inner.reset();
  }
  return model;
}

class NoiseMeter {
 public:
  void add(const at::Tensor& signal, const at::Tensor& noisy) {
    signal_ += signal.square().sum().item<double>();
    noise_ += noisy.sub(signal).square_().sum().item<double>();
  }

  [[nodiscard]] double decibels() const { return 10 * std::log10(signal_ / noise_); }

 private:
  double signal_ = 0;
  double noise_ = 0;
};

// What the batches have shown of one layer.
struct LayerMeters {
  DeviationMeter cost;
  NoiseMeter alone;
  NoiseMeter in_model;
  Interval seen = {HUGE_VAL, -HUGE_VAL};
  double values = 0;
  double clipped = 0;

  void note_output(const at::Tensor& output, const std::optional<Grid>& grid) {
    seen = {std::min(seen.low, output.min().item<double>()),
            std::max(seen.high, output.max().item<double>())};
    values += static_cast<double>(output.numel());
    if (!grid) return;
    // Within half a step of an end, a value is only rounded.
    const at::Tensor below = output.lt((grid->lowest_step() - 0.5) * grid->scale);
    const at::Tensor above = output.gt((grid->highest_step() + 0.5) * grid->scale);
    clipped += below.logical_or_(above).count_nonzero().item<double>();
  }
};

double weight_snr(const IntegerNode& integers, const IntegerNode& floats) {
  const at::Tensor scales = integers.gains.defined() ? integers.weight_scales.mul(integers.gains)
                                                     : integers.weight_scales;
  NoiseMeter meter;
  int64_t first = 0;
  for (const at::Tensor& rows : in_small_parts(floats.weights)) {
    const auto own = [&](const at::Tensor& all) {
      return all.defined() ? all.narrow(0, first, rows.size(0)) : all;
    };
    const IntegerNode part = {.weights = own(integers.weights),
                              .weight_zero_points = own(integers.weight_zero_points)};
    meter.add(rows, part.weight_steps().flatten(1).mul(own(scales).unsqueeze(1)));
    first += rows.size(0);
  }
  return meter.decibels();
}

}  // namespace

LayerProbe::LayerProbe(const Backend& backend, IntegerModel integers, const Model& floats,
                       Kernels& kernels, const at::Tensor& images,
                       const Normalization& normalization, ProgressSeen progress)
    : float_model_(floats),
      kernels_(kernels),
      normalization_(normalization),
      integers_(std::move(integers)),
      floats_(to_integer_model(floats)),
      whole_(backend.simulate(integers_, {at::kCPU, &kernels})),
      none_(backend.simulate(floats_, {at::kCPU, &kernels})),
      unrounded_outputs_(without_output_grids(integers_, InnerGrids::kKept)),
      weights_only_(backend.simulate(without_output_grids(unrounded_outputs_, InnerGrids::kDropped),
                                     {at::kCPU, &kernels})),
      all_but_outputs_(backend.simulate(unrounded_outputs_, {at::kCPU, &kernels})),
      batches_(images.split(std::max<int64_t>(kBatchPixels / images.size(1) / images.size(2), 1))),
      progress_(std::move(progress)) {
  for (NodeId id = 0; id < integers_.graph.size(); ++id) {
    if (integers_.placement[id].weights || integers_.nodes[id].inner || own_grid(id)) {
      layers_.push_back(id);
    }
  }
}

std::optional<Grid> LayerProbe::own_grid(NodeId id) const {
  return integers_.placement[id].borrows_output ? std::nullopt : whole_.grid_of(id);
}

at::Tensor LayerProbe::quantized_alone(NodeId id, const Simulation::Values& floats) const {
  const at::Tensor real = id == 0 ? floats[0] : all_but_outputs_.run(id, floats);
  const std::optional<Grid> grid = own_grid(id);
  const Rounding rounding = integers_.placement.numerics.rounding;
  return grid ? quantized(real, grid, rounding).mul_(grid->scale) : real;
}

LayerFinding LayerProbe::describe(NodeId id) const {
  const Placement& placement = integers_.placement;
  LayerFinding finding = {.name = integers_.graph[id].name,
                          .type = type_of(integers_.graph, id),
                          .activation_bits = placement.activation_bits(id)};
  if (const std::optional<QuantizerSpec>& weights = placement[id].weights) {
    finding.weight_bits = weights->bits;
    finding.weight_snr = weight_snr(integers_.nodes[id], floats_.nodes[id]);
  }
  if (const std::optional<Grid> grid = own_grid(id)) {
    finding.range = {grid->lowest_step() * grid->scale, grid->highest_step() * grid->scale};
  }
  return finding;
}

std::vector<LayerFinding> LayerProbe::examine() const {
  std::vector<LayerMeters> meters(integers_.graph.size());
  std::optional<CostEstimator> estimator;
  if (layers_.size() > kMostWithoutEstimates)
    estimator.emplace(float_model_, normalization_, kernels_);
  // Backward stops short of the input.
  const auto is_estimated = [&](NodeId id) { return estimator && id != 0; };
  int64_t done = 0;
  for (const at::Tensor& bytes : batches_) {
    const at::Tensor images = normalize_images(bytes, normalization_);
    const Simulation::Values floats = none_.all_values(images);
    const Simulation::Values steps = whole_.all_values(images);
    std::vector<at::Tensor> errors(floats.size());
    Simulation::ByNode measured;
    for (const NodeId id : layers_) {
      progress_(done++, std::ssize(batches_) * std::ssize(layers_));
      LayerMeters& meter = meters[id];
      const at::Tensor alone = quantized_alone(id, floats);
      if (is_estimated(id)) {
        errors[id] = alone.sub(floats[id]);
      } else {
        measured[id] = alone;
      }
      meter.alone.add(floats[id], alone);
      meter.in_model.add(floats[id], steps[id].mul(whole_.grid_of(id).value_or(Grid()).scale));
      meter.note_output(floats[id], own_grid(id));
    }
    for (const auto& [id, logits] : none_.logits_with_each(measured, floats)) {
      meters[id].cost.add(floats.back().flatten(1), logits);
    }
    if (estimator) estimator->add(bytes, errors);
  }

  std::vector<LayerFinding> findings;
  for (const NodeId id : layers_) {
    LayerFinding& finding = findings.emplace_back(describe(id));
    const LayerMeters& meter = meters[id];
    finding.seen = meter.seen;
    finding.clipped_share = meter.clipped / meter.values;
    finding.own_snr = meter.alone.decibels();
    finding.model_snr = meter.in_model.decibels();
    finding.is_estimate = is_estimated(id);
    finding.cost = estimator && finding.is_estimate ? estimator->mean(id) : meter.cost.mean();
  }
  if (estimator) measure_costliest(findings);
  return findings;
}

void LayerProbe::measure_costliest(std::vector<LayerFinding>& findings) const {
  std::vector<size_t> order(findings.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](size_t i) { return !findings[i].is_estimate; });
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t i) { return findings[i].cost.squared_error; });
  std::vector<NodeId> costliest;
  for (const size_t i : std::span(order).first(kMeasuredAfterEstimates))
    costliest.push_back(layers_[i]);
  const std::vector<Deviation> costs =
      costs_of(costliest, std::bind_front(&LayerProbe::quantized_alone, this));
  for (size_t rank = 0; rank < costs.size(); ++rank) {
    findings[order[rank]].cost = costs[rank];
    findings[order[rank]].is_estimate = false;
  }
}

std::vector<Deviation> LayerProbe::weight_costs(std::span<const NodeId> layers) const {
  return costs_of(layers, [&](NodeId id, const Simulation::Values& floats) {
    return integers_.placement[id].weights ? weights_only_.run(id, floats) : at::Tensor();
  });
}

template <class Output>
std::vector<Deviation> LayerProbe::costs_of(std::span<const NodeId> layers,
                                            const Output& output_of) const {
  if (layers.empty()) return {};
  std::map<NodeId, DeviationMeter> meters;
  int64_t done = 0;
  for (const at::Tensor& images : batches_) {
    progress_(done++, std::ssize(batches_));
    const Simulation::Values floats = none_.all_values(normalize_images(images, normalization_));
    Simulation::ByNode outputs;
    for (const NodeId id : layers) {
      if (const at::Tensor output = output_of(id, floats); output.defined()) outputs[id] = output;
    }
    for (const auto& [id, logits] : none_.logits_with_each(outputs, floats)) {
      meters[id].add(floats.back().flatten(1), logits);
    }
  }
  std::vector<Deviation> costs(layers.size());
  std::ranges::transform(layers, costs.begin(), [&](NodeId id) { return meters[id].mean(); });
  return costs;
}

}  // namespace qat
