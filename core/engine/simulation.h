#pragma once

#include <vector>

#include "core/engine/integer_model.h"

namespace qat {

// Runs an integer model with the arithmetic of ONNX Runtime's integer kernels, bit for bit, on any
// device. Ordinary fake quantization rounds in other places, and its logits differ.
class Simulation {
 public:
  Simulation(IntegerModel model, at::Device device);

  // From normalized float NHWC images to float logits.
  [[nodiscard]] at::Tensor logits(const at::Tensor& images) const;

 private:
  struct Layer {
    at::Tensor weights;  // In a float type that holds all of the layer's sums exactly.
    at::Tensor biases;
    at::Tensor multipliers;
    at::Tensor sums;  // The residual addition's result for each pair of codes.
  };

  [[nodiscard]] Layer prepare(NodeId id, at::Device device) const;
  // Values between nodes are codes less their zero point, as floats.
  [[nodiscard]] at::Tensor run(NodeId id, const std::vector<at::Tensor>& values) const;

  IntegerModel model_;
  std::vector<Layer> layers_;
};

}  // namespace qat
