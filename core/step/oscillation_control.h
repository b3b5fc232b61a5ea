#pragma once

#include "core/kernels/kernels.h"
#include "core/state/workspace.h"

namespace qat {

// Dampens and freezes oscillating weights, as far as the options ask for either. Both set in after
// a quarter of QAT, and grow along a cosine to its end.
class OscillationControl {
 public:
  OscillationControl(const Model& model, const Workspace& workspace, Kernels& kernels,
                     const QuantizationOptions& options);

  // After calibration.
  void start();
  // Before each step, with the share of QAT that is done.
  void anneal(double progress);
  // Within it: before the update, and after the weight scales are fitted.
  void dampen(Mode mode, const at::Tensor& loss_scale);
  void freeze(Mode mode, const Verdict* verdict);

  [[nodiscard]] NamedTensors state() const;

 private:
  const Model& model_;
  const ModelView& view_;
  Kernels& kernels_;
  double final_strength_;
  double final_threshold_;
  at::Tensor strength_;
  at::Tensor threshold_;
  at::Tensor history_;  // The four arrays of Oscillations.
};

}  // namespace qat
