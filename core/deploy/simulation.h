#pragma once

#include <map>
#include <vector>

#include "core/deploy/arithmetic.h"

namespace qat {

// Runs a lowered model on any device, in a runtime's arithmetic. Ordinary fake quantization rounds
// in other places, and its logits differ.
class Simulation {
 public:
  // The output of each node of the trained graph, as arithmetic.h describes it.
  using Values = std::vector<at::Tensor>;

  Simulation(LoweredModel model, const Arithmetic& arithmetic, const Processor& processor);

  // From normalized float NHWC images to float logits.
  [[nodiscard]] at::Tensor logits(const at::Tensor& images) const;

  // One for each lowered operation.
  [[nodiscard]] std::vector<at::Tensor> outputs_of_operations(const at::Tensor& images) const;

  // These open it up layer by layer.
  [[nodiscard]] Values all_values(const at::Tensor& images) const;
  // A runtime may have changed it from the trained one.
  [[nodiscard]] const std::optional<Grid>& grid_of(NodeId id) const {
    return model_.ops[model_.outputs[id]].grid;
  }
  // The output of `id`, which is not the input node, from those of the nodes before it.
  [[nodiscard]] at::Tensor run(NodeId id, const Values& values) const;
  // For each of `outputs`, the logits had that one node given it.
  using ByNode = std::map<NodeId, at::Tensor>;
  [[nodiscard]] ByNode logits_with_each(const ByNode& outputs, const Values& values) const;

 private:
  [[nodiscard]] at::Tensor run_input(const at::Tensor& images) const;
  [[nodiscard]] at::Tensor as_logits(const at::Tensor& last_output) const;

  LoweredModel model_;
  std::vector<Routine> routines_;
};

}  // namespace qat
