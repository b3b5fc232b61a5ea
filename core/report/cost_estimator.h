#pragma once

#include <vector>

#include "core/base/random.h"
#include "core/engine/network.h"
#include "core/report/findings.h"

namespace qat {

// Estimates what errors in the outputs of all layers would each do to a float model's logits, in a
// time that is linear in their number. It sends a random direction of the logits backward. To first
// order, the square of an error's product with that gradient is on average the error's cost.
class CostEstimator {
 public:
  // `floats` and `kernels` must outlive it.
  CostEstimator(const Model& floats, const Normalization& normalization, Kernels& kernels);

  // `images` are uint8. `errors` has an entry for each node, which may be undefined.
  void add(const at::Tensor& images, const std::vector<at::Tensor>& errors);

  [[nodiscard]] Deviation mean(NodeId id) const {
    return {sums_[id].squared_error / images_, sums_[id].divergence / images_};
  }

 private:
  Workspace workspace_;
  Network network_;
  Random random_;
  std::vector<Deviation> sums_;
  double images_ = 0;
};

}  // namespace qat
