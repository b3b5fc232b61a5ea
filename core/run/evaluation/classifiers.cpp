#include "core/run/evaluation/classifiers.h"

#include <utility>

#include "core/engine/network.h"

namespace qat {

Classifier float_classifier(const Model& model, const Preprocessing& preprocessing,
                            Kernels& kernels, bool narrow_products) {
  const auto workspace = std::make_shared<Workspace>(
      model, ElementType::kFloat32, normalization_of(preprocessing), Workspace::Use::kInference);
  kernels.stage_weights(workspace->view(), Mode());
  return [workspace, network = std::make_shared<Network>(model, *workspace, kernels),
          device = model.device(), narrow_products](const at::Tensor& images) {
    return network->forward(images.to(device), {}, {.narrow_products = narrow_products}).cpu();
  };
}

Classifier simulated_classifier(const ModelCard& card, IntegerModel model,
                                const Processor& processor) {
  const auto simulation =
      std::make_shared<Simulation>(backend_of(card.target).simulate(std::move(model), processor));
  return [simulation, normalization = normalization_of(card.preprocessing),
          device = processor.device](const at::Tensor& images) {
    return simulation->logits(normalize_images(images.to(device), normalization)).cpu();
  };
}

Classifier deployed_classifier(std::shared_ptr<const Runner> runner) {
  return [runner = std::move(runner)](const at::Tensor& images) { return runner->logits(images); };
}

}  // namespace qat
