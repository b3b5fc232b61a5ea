#pragma once

// The three ways to run a model for evaluation. None of them changes it.

#include <functional>
#include <memory>

#include "core/backends/backend.h"
#include "core/kernels/kernels.h"

namespace qat {

// From uint8 NHWC images to float logits, both on the CPU.
using Classifier = std::function<at::Tensor(const at::Tensor& images)>;

// In fp32, unless it has `narrow_products`. `model` and `kernels` must outlive the result.
Classifier float_classifier(const Model& model, const Preprocessing& preprocessing,
                            Kernels& kernels, bool narrow_products = false);

Classifier simulated_classifier(const ModelCard& card, IntegerModel model,
                                const Processor& processor);

Classifier deployed_classifier(std::shared_ptr<const Runner> runner);

}  // namespace qat
