#pragma once

#include <functional>
#include <span>
#include <vector>

#include "core/backends/backend.h"
#include "core/report/findings.h"
#include "core/state/normalization.h"

namespace qat {

// Is told how much of a long job is done, and may throw to end it.
using ProgressSeen = std::function<void(int64_t done, int64_t total)>;

// Quantizes a model's layers one at a time, and sees what each does to the float model's values.
// A layer is what a rule's `weights` and `activations` reach. It all runs on the CPU.
class LayerProbe {
 public:
  // `floats` has the weights that `integers` was rounded from. It and `kernels` must outlive this.
  // `images` are uint8 and NHWC.
  LayerProbe(const Backend& backend, IntegerModel integers, const Model& floats, Kernels& kernels,
             const at::Tensor& images, const Normalization& normalization, ProgressSeen progress);

  // Those that have a quantizer of their own.
  [[nodiscard]] const std::vector<NodeId>& layers() const { return layers_; }

  // One for each of layers(). Of many layers, it estimates the costs, and measures the highest.
  [[nodiscard]] std::vector<LayerFinding> examine() const;

  // What these layers would each cost if their activations stayed float.
  [[nodiscard]] std::vector<Deviation> weight_costs(std::span<const NodeId> layers) const;

 private:
  // What these layers would each cost with the output that output_of(id, float values) gives.
  template <class Output>
  [[nodiscard]] std::vector<Deviation> costs_of(std::span<const NodeId> layers,
                                                const Output& output_of) const;
  void measure_costliest(std::vector<LayerFinding>& findings) const;
  [[nodiscard]] at::Tensor quantized_alone(NodeId id, const Simulation::Values& floats) const;
  [[nodiscard]] std::optional<Grid> own_grid(NodeId id) const;
  [[nodiscard]] LayerFinding describe(NodeId id) const;

  const Model& float_model_;
  Kernels& kernels_;
  Normalization normalization_;
  IntegerModel integers_;
  IntegerModel floats_;
  Simulation whole_;
  Simulation none_;
  IntegerModel unrounded_outputs_;
  // Between these two's layers, values are real, as between those of none_.
  Simulation weights_only_;
  Simulation all_but_outputs_;
  std::vector<at::Tensor> batches_;
  std::vector<NodeId> layers_;
  ProgressSeen progress_;
};

}  // namespace qat
