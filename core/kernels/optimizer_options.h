#pragma once

#include <cstdint>

namespace qat {

enum class OptimizerKind : uint8_t { kSgd, kAdam, kAdamW, kRmsProp };

// Each means what it means in torch.optim.
struct OptimizerOptions {
  OptimizerKind kind = OptimizerKind::kSgd;
  double momentum = 0.9;  // SGD and RMSprop.
  bool nesterov = false;  // SGD.
  double beta1 = 0.9;     // Adam and AdamW.
  double beta2 = 0.999;
  double alpha = 0.99;  // RMSprop.
  double eps = 1e-8;
  double weight_decay = 1e-4;
  bool decay_norms_and_biases = true;
};

}  // namespace qat
