#pragma once

#include <vector>

#include "core/kernels/arguments.h"
#include "core/quant/options.h"
#include "core/state/normalization.h"

namespace qat {

struct LossOptions {
  double label_smoothing = 0;
  double teacher_share = 0;  // Of the loss, once there is a teacher.
  double temperature = 1;
  std::vector<double> class_weights;  // Empty: 1 for each.
};

// What stays the same for all of a run's steps, and for its post-training passes.
struct StepOptions {
  Normalization normalization;
  QuantizationOptions quantization;
  ElementType type = ElementType::kFloat32;
  // Where the kernels can, layers of up to 8 bits multiply integers, and so round their gradients,
  // and float ones multiply bf16.
  bool narrow_products = false;
  int64_t accumulation = 1;  // A batch goes through the model in so many parts.
  bool sync_bn = false;
  LossOptions loss;
  double clip_grad_norm = 0;  // 0: no clipping.
  bool keeps_zeros = false;
  bool cuda_graph = false;
  bool second_moments = false;  // Some phase's optimizer is not SGD.
};

}  // namespace qat
