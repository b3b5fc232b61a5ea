#pragma once

#include <vector>

#include "core/deploy/integer_model.h"

namespace qat {

// Runs an integer model on any device. For the onnxruntime target it has the arithmetic of ONNX
// Runtime's integer kernels, bit for bit; ordinary fake quantization rounds in other places, and
// its logits differ. For other targets it has exact sums and the target's rounding.
class Simulation {
 public:
  // Each node's output: codes less their zero point, as floats, or real where there is no grid.
  using Values = std::vector<at::Tensor>;

  Simulation(IntegerModel model, at::Device device);

  // From normalized float NHWC images to float logits.
  [[nodiscard]] at::Tensor logits(const at::Tensor& images) const;

  // These open it up layer by layer.
  [[nodiscard]] Values all_values(const at::Tensor& images) const;
  // The output of `id`, which is not the input node, from those of the nodes before it.
  [[nodiscard]] at::Tensor run(NodeId id, const Values& values) const;
  // The logits, had the output of `given` been `output`.
  [[nodiscard]] at::Tensor logits_with(NodeId given, at::Tensor output, Values values) const;
  [[nodiscard]] at::Tensor quantize(const at::Tensor& real, const std::optional<Grid>& grid) const;

 private:
  struct Layer {
    at::Tensor weights;  // In a float type that holds all of the layer's sums exactly.
    at::Tensor biases;
    at::Tensor multipliers;
    // The residual addition's result for each pair of codes, a byte gate for each code, or the
    // channels that the node selects.
    at::Tensor table;
  };

  [[nodiscard]] Layer prepare_weights(NodeId id, at::Device device) const;
  [[nodiscard]] at::Tensor make_table(NodeId id) const;
  [[nodiscard]] at::Tensor run_weights(NodeId id, const Values& values) const;
  [[nodiscard]] at::Tensor add_and_activate(NodeId id, const at::Tensor& operand,
                                            const Values& values) const;
  [[nodiscard]] at::Tensor multiply(NodeId id, const at::Tensor& a,
                                    const std::optional<Grid>& a_grid, const at::Tensor& b,
                                    const std::optional<Grid>& b_grid) const;
  [[nodiscard]] at::Tensor snap(const at::Tensor& steps, const Grid& grid) const;

  IntegerModel model_;
  std::vector<Layer> layers_;
};

}  // namespace qat
