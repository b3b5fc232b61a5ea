#pragma once

#include <vector>

#include "core/kernels/arguments.h"
#include "core/state/model.h"
#include "core/state/normalization.h"

namespace qat {

// What one step adds up, in one buffer. Ranks combine `maxima` and `sums` with a collective each.
struct Tally {
  at::Tensor all;
  at::Tensor maxima;    // request, observed
  at::Tensor sums;      // loss, batch statistics
  at::Tensor request;   // A number that any rank may raise and all ranks then see.
  at::Tensor observed;  // A ValueRange for each quantizer.
  at::Tensor loss;
  at::Tensor statistics;  // Laid out like the running ones.
};

// What backward adds up for the ranges that are learned.
struct RangeGradients {
  at::Tensor all;
  at::Tensor sums;       // RangeSums for each quantizer.
  at::Tensor stretches;  // Each channel's stretch_gradient.
};

// For the kernels that handle all layers at once: it shows them only those of some nodes.
struct PartialView {
  ModelView view;
  at::Tensor layer_of_channel;  // Which the view points into.
};

// Views of the ChannelArrays of these names.
struct ChannelTerms {
  at::Tensor gain;
  at::Tensor shift;
  at::Tensor gradient_sum;
  at::Tensor gradient_moment;
};

// Everything that running a model needs besides its state, allocated once. Nothing in it outlives a
// step, so checkpoints hold none of it.
class Workspace {
 public:
  enum class Use : uint8_t { kInference, kTraining };

  Workspace(const Model& model, ElementType type, const Normalization& normalization, Use use);
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  [[nodiscard]] const ModelView& view() const { return view_; }
  [[nodiscard]] PartialView view_of(const Model& model, NodeRange nodes) const;
  [[nodiscard]] ChannelTerms terms_of(const Model& model, NodeId id) const;
  [[nodiscard]] Channels input_channels() const { return input_channels_; }
  [[nodiscard]] const Tally& tally() const { return tally_; }
  [[nodiscard]] const RangeGradients& range_gradients() const { return range_gradients_; }
  // Both are laid out like the model's parameters.
  [[nodiscard]] const at::Tensor& gradients() const { return gradients_; }
  [[nodiscard]] const at::Tensor& staged_weights() const { return staged_weights_; }
  // Room for a SumExchange.
  [[nodiscard]] const at::Tensor& norm_sums() const { return norm_sums_; }

 private:
  Channels input_channels_;
  std::vector<WeightLayer> host_layers_;
  at::Tensor layers_;
  at::Tensor layer_of_channel_;
  at::Tensor channel_terms_;
  at::Tensor staged_weights_;
  at::Tensor gradients_;
  at::Tensor norm_sums_;
  Tally tally_;
  RangeGradients range_gradients_;
  ModelView view_ = {};
};

}  // namespace qat
