#pragma once

#include <vector>

#include "core/graph/graph.h"
#include "core/quant/placement.h"
#include "core/state/named_tensors.h"

namespace qat {

// Where a node's values lie in the flat buffers. Every node has channels there, so that the input
// and pooling go through the same fused operator as convolutions.
struct Slot {
  int64_t first_channel = 0;
  int64_t first_plain = 0;   // In the parameters.
  int64_t first_weight = 0;  // Likewise.
  int layer = -1;            // Its position among the nodes that have weights.
};

// A graph with all of its state. Every tensor has its final shape and device from the start, and
// changes only in place.
class Model {
 public:
  // Parameters start at zero; see initialize_weights().
  Model(Graph graph, Placement placement, at::Device device);

  [[nodiscard]] const Graph& graph() const { return graph_; }
  [[nodiscard]] const Placement& placement() const { return placement_; }
  [[nodiscard]] at::Device device() const { return parameters_.device(); }
  [[nodiscard]] const Slot& slot(NodeId id) const { return slots_[static_cast<size_t>(id)]; }
  [[nodiscard]] int64_t channel_count() const { return channel_count_; }

  // All gammas, all betas and biases, the plain parameters, and then, from first_weight() on, each
  // layer's weights, channels last.
  [[nodiscard]] const at::Tensor& parameters() const { return parameters_; }
  [[nodiscard]] int64_t first_plain() const { return 2 * channel_count_; }
  [[nodiscard]] int64_t first_weight() const { return first_weight_; }
  // 2 x channels: running means and variances.
  [[nodiscard]] const at::Tensor& running_statistics() const { return running_statistics_; }
  // For each channel, the factor of a Nonlinearity that rescales, and else 1.
  [[nodiscard]] const at::Tensor& output_scales() const { return output_scales_; }
  // A row for each channel: a Grid, and the share of its weights' range that this spans.
  [[nodiscard]] const at::Tensor& weight_grids() const { return weight_grids_; }
  [[nodiscard]] const at::Tensor& weight_clips() const { return weight_clips_; }
  // A row for each quantizer: its ValueRange, its Grid, and the ValueRange that its next histogram
  // spans, which is what the step before saw.
  [[nodiscard]] const at::Tensor& ranges() const { return ranges_; }
  [[nodiscard]] const at::Tensor& grids() const { return grids_; }
  [[nodiscard]] const at::Tensor& histogram_spans() const { return histogram_spans_; }

  // A node's part of a per-channel array.
  [[nodiscard]] at::Tensor channels_of(const at::Tensor& array, NodeId id) const;
  // These two give a node's part, in PyTorch's shapes, of a buffer laid out like parameters().
  [[nodiscard]] at::Tensor weights_of(const at::Tensor& flat, NodeId id) const;
  [[nodiscard]] std::vector<at::Tensor> plain_parameters_of(const at::Tensor& flat,
                                                            NodeId id) const;

  // A view of a layer's betas, or its biases.
  [[nodiscard]] at::Tensor biases_of(NodeId id) const {
    return channels_of(parameters_.slice(0, channel_count_), id);
  }
  // What folding multiplies each of a layer's channels by: 1 if it has no batch norm.
  [[nodiscard]] at::Tensor norm_factors(NodeId id) const;

  // These return views. Files hold tensors by these names, so the flat layout is free to change.

  // By the names that operators declare, for any buffer laid out like parameters().
  [[nodiscard]] NamedTensors name_parameters(const at::Tensor& flat) const;
  // Parameters and running statistics: torchvision's state_dict, less its batch counters.
  [[nodiscard]] NamedTensors float_state() const;
  // float_state(), with ranges, grids and weight scales.
  [[nodiscard]] NamedTensors state() const;

  // All of the state, in the flat layout.
  [[nodiscard]] std::vector<at::Tensor> buffers() const;
  // From a model of the same graph and placement.
  void copy_state(const Model& source) const;
  [[nodiscard]] Model copy_on(at::Device device) const;

 private:
  // Returns the number of floats in parameters().
  int64_t assign_slots();
  // What is not learned is left out if `statistics` is undefined.
  [[nodiscard]] NamedTensors name_all(const at::Tensor& flat, const at::Tensor& statistics) const;

  Graph graph_;
  Placement placement_;
  std::vector<Slot> slots_;
  int64_t channel_count_ = 0;
  int64_t first_weight_ = 0;
  at::Tensor parameters_;
  at::Tensor running_statistics_;
  at::Tensor output_scales_;
  at::Tensor weight_grids_;
  at::Tensor weight_clips_;
  at::Tensor ranges_;
  at::Tensor grids_;
  at::Tensor histogram_spans_;
};

// The input node holds this many pixels in a row, so that its few channels fill whole vectors.
inline constexpr int64_t kInputPixelsPerRow = 8;

}  // namespace qat
