#include "core/run/evaluation/classifiers.h"

#include <utility>

#include "core/engine/network.h"
#include "core/deploy/simulation.h"
#include "core/run/machine.h"

namespace qat {

Classifier float_classifier(const Model& model, const Preprocessing& preprocessing,
                            Kernels& kernels) {
  const auto workspace = std::make_shared<Workspace>(
      model, ElementType::kFloat32, normalization_of(preprocessing), Workspace::Use::kInference);
  kernels.stage_weights(workspace->view(), Mode());
  return [workspace, network = std::make_shared<Network>(model, *workspace, kernels),
          device = model.device()](const at::Tensor& images) {
    return network->forward(images.to(device), {}, ForwardOptions()).cpu();
  };
}

Classifier simulated_classifier(IntegerModel model, const Preprocessing& preprocessing,
                                at::Device device) {
  return [simulation = std::make_shared<Simulation>(std::move(model), device),
          normalization = normalization_of(preprocessing), device](const at::Tensor& images) {
    return simulation->logits(normalize_images(images.to(device), normalization)).cpu();
  };
}

Classifier onnx_classifier(std::shared_ptr<const OnnxSession> session) {
  return [session = std::move(session)](const at::Tensor& images) {
    return session->logits(
        normalize_images(images, normalization_of(session->card().preprocessing)));
  };
}

}  // namespace qat
