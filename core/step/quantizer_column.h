#pragma once

#include <ATen/ops/tensor.h>

#include <vector>

#include "core/state/model.h"

namespace qat {

// A float for each of the model's activation quantizers, on its device.
at::Tensor for_each_quantizer(const Model& model, const auto& value_of) {
  std::vector<float> values;
  for (const ActivationQuantizer& quantizer : model.placement().quantizers) {
    values.push_back(static_cast<float>(value_of(quantizer)));
  }
  return at::tensor(values, at::kFloat).to(model.device());
}

}  // namespace qat
