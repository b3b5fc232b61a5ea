#pragma once

#include <set>

#include "core/step/oscillation_control.h"
#include "core/step/phase_rules.h"
#include "core/step/range_keeper.h"

namespace qat {

// What a step does to the quantizers: it starts them, moves their ranges, fits their grids, and
// calms the weights that oscillate between two codes.
class QuantizerControl {
 public:
  QuantizerControl(const Model& model, const Workspace& workspace, Kernels& kernels, Group& group,
                   const QuantizationOptions& options);

  [[nodiscard]] RangeKeeper& ranges() { return ranges_; }
  [[nodiscard]] OscillationControl& oscillations() { return oscillations_; }

  // Says that the next quantized step is this one of so many.
  void seek(int64_t step, int64_t steps);
  // Whether a quantizer starts with the next step, which then launches other kernels than the last.
  [[nodiscard]] bool starts_one() const { return start_steps_.contains(step_); }
  // Before each quantized step, on the host. Returns its Mode::step.
  int32_t advance(double share_of_lr);

  // Within each step, once the optimizer has left its `verdict`. It moves batch norm's running
  // statistics too, since one kernel does both.
  void update(const PhaseRules& rules, const at::Tensor& verdict);

  // Views of what a resume needs, besides the model.
  [[nodiscard]] NamedTensors state() const;

 private:
  const ModelView& view_;
  Kernels& kernels_;
  RangeKeeper ranges_;
  OscillationControl oscillations_;
  std::set<int64_t> start_steps_;
  int64_t step_ = 0;
  int64_t steps_ = 1;
  double range_lr_;
  at::Tensor current_range_lr_;
};

}  // namespace qat
