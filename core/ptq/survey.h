#pragma once

#include <functional>

#include "core/engine/network.h"
#include "core/ptq/passes.h"

namespace qat {

// Puts a pass's batches through its model, forward only, for what they leave in the tally.
class Survey {
 public:
  Survey(const PassContext& context, Mode mode);

  [[nodiscard]] const Workspace& workspace() const { return workspace_; }
  // Set here what the batches are to record.
  [[nodiscard]] ForwardOptions& options() { return options_; }

  // After each batch the tally holds its extremes over all ranks, and `after` is called with the
  // number of batches so far. `activity` is as for report_activity(). Returns the number of images,
  // over all ranks.
  int64_t run(const char* activity, const std::function<void(int64_t batches)>& after = {});

 private:
  const PassContext& context_;
  Workspace workspace_;
  Network network_;
  ForwardOptions options_;
};

// For statistics that take every token as a sample, and so settle on a quarter of the images.
PassContext with_fewer_batches(PassContext context);

// As Kernels::fit_weight_scales(), for the pass's model.
void fit_weight_scales(const PassContext& context, bool frozen);

// A collective. Counts as progress, and throws Stopped on every rank if any has had a signal.
void go_on_unless_stopped(const PassContext& context, const char* activity);

// Sets the model's running statistics to the mean of those that its batch norms see.
void reestimate_norms(const PassContext& context, bool quantized);

}  // namespace qat
