#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "core/engine/step_profile.h"
#include "core/ops/operator.h"
#include "core/state/model.h"
#include "core/state/workspace.h"

namespace qat {

// How a batch goes through the network.
struct ForwardOptions {
  Mode mode;
  bool observes = false;                  // Records each quantizer's extremes in the tally.
  std::span<const Histogram> histograms;  // For each quantizer, if any has one.
  bool learns_ranges = false;             // backward() adds to the range gradients.
  bool learns_any_range = false;          // Whatever its quantizer's method.
  bool narrow_products = false;           // As in StepOptions.
  bool trains = false;                    // Applies dropout, and keeps what backward() needs.
  float statistics_weight = 0;            // As in BatchStatistics.
  // For synchronized batch norm: the number of ranks, and if over one, a sum over them in place.
  bool synchronizes_norm = false;
  int norm_ranks = 1;
  std::function<void(const at::Tensor&)> sum_over_ranks;
  StepProfile* profile = nullptr;
  std::function<void(NodeId id, const Operand& output)> watch;  // Of all nodes but the input.
};

// Runs a graph forward and backward. It walks the graph itself and does not use autograd: each
// operator then sees both gradients of a branch, works in place, and frees its inputs at once.
class Network {
 public:
  // Gets each layer's position and the gradient of its staged weights, from the last layer down.
  using LayerDone = std::function<void(int layer, at::Tensor staged_gradient)>;

  // Gets the gradient of each node's real output, but for the input's. It must not keep it.
  using OutputSeen = std::function<void(NodeId id, const at::Tensor& gradient)>;

  Network(const Model& model, const Workspace& workspace, Kernels& kernels);

  // From uint8 NHWC images to float logits, with the weights that stage_weights() last staged.
  // `dropout_keys` has one int64 for each image, and is read only in training.
  at::Tensor forward(const at::Tensor& images, const at::Tensor& dropout_keys,
                     const ForwardOptions& options);

  // It adds the gradients of plain parameters to the workspace's.
  void backward(const at::Tensor& logit_gradient, const LayerDone& layer_done,
                const OutputSeen& output_seen = {});

  // The same for some nodes, from the images or else from what the node before them stored. It
  // returns what the last one stores. The gradient is that of its real output, and is overwritten.
  at::Tensor forward(NodeRange nodes, const at::Tensor& input, const ForwardOptions& options);
  void backward(NodeRange nodes, at::Tensor gradient, const LayerDone& layer_done,
                const OutputSeen& output_seen = {});

  // A node's NHWC output, for as long as a later node or backward() has yet to read it.
  [[nodiscard]] Operand operand_of(NodeId id) const;
  [[nodiscard]] at::Tensor output_of(NodeId id) const;  // In real units.
  // In training, what a layer's weights gave, before its gain. In LayerDone, the gradient of that.
  [[nodiscard]] const at::Tensor& product_of(NodeId id) const { return values_[id].forward.result; }

 private:
  struct Values {
    Forward forward;  // In backward(), its result is overwritten with its gradient.
    at::Tensor output;
    std::vector<at::Tensor> gradients;  // One from each node that reads the output.
  };

  void take_images(const at::Tensor& images);
  void epilogue_forward(NodeId id);
  void epilogue_backward(NodeId id);
  void operator_backward(NodeId id, const at::Tensor& gradient, const LayerDone& layer_done);

  [[nodiscard]] std::vector<Operand> operands_of(NodeId id, bool may_round) const;
  [[nodiscard]] StepProfile::Scope timed_operator(NodeId id) const;
  // Null while the quantizer leaves values float.
  [[nodiscard]] const Grid* grid_of(int quantizer) const;
  [[nodiscard]] bool is_on_bytes(NodeId id) const;
  [[nodiscard]] Quantizer quantizer_of(int index) const;
  [[nodiscard]] Epilogue epilogue_of(NodeId id) const;
  [[nodiscard]] std::optional<BatchStatistics> batch_statistics_of(NodeId id, int64_t rows) const;
  [[nodiscard]] SumExchange exchange_of(NodeId id) const;

  const Model& model_;
  const Graph& graph_;
  const Workspace& workspace_;
  Kernels& kernels_;
  std::vector<std::unique_ptr<Operator>> operators_;
  std::vector<at::Tensor> scales_;      // A view for each quantizer.
  std::vector<bool> is_read_as_steps_;  // For each node, whether all its readers take them.
  std::vector<Values> values_;
  ForwardOptions options_;
  at::Tensor dropout_keys_;
  NodeId input_ = 0;  // Of the nodes that run. It needs no gradient.
};

}  // namespace qat
