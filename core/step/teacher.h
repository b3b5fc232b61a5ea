#pragma once

#include "core/engine/network.h"

namespace qat {

// A float model in evaluation mode, whose logits another learns from.
class Teacher {
 public:
  Teacher(const Graph& graph, at::Device device, ElementType type,
          const Normalization& normalization, Kernels& kernels)
      : model_(graph, no_quantizers(graph), device),
        workspace_(model_, type, normalization, Workspace::Use::kInference),
        network_(model_, workspace_, kernels),
        kernels_(kernels) {}

  // Fill its weights, and then call stage().
  [[nodiscard]] const Model& model() const { return model_; }
  void stage() { kernels_.stage_weights(workspace_.view(), Mode()); }

  at::Tensor logits(const at::Tensor& images, bool narrow_products) {
    return network_.forward(images, {}, {.narrow_products = narrow_products});
  }

 private:
  Model model_;
  Workspace workspace_;
  Network network_;
  Kernels& kernels_;
};

}  // namespace qat
