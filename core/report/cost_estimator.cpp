#include "core/report/cost_estimator.h"

#include <cmath>
#include <limits>
#include <numbers>

namespace qat {
namespace {

// The outer products of these directions are, on average, the matrices of the two quadratic forms.
at::Tensor direction_for(double Deviation::* measure, const at::Tensor& logits, Random& random) {
  const at::Tensor signs = logits.new_empty(logits.sizes());
  for (float& sign : std::span(signs.data_ptr<float>(), signs.numel())) {
    sign = random.below(2) == 0 ? 1 : -1;
  }
  if (measure == &Deviation::squared_error) {
    return signs.sub(signs.mean(1, true)).div_(std::sqrt(logits.size(1)));
  }
  const at::Tensor probabilities = logits.softmax(1);
  signs.mul_(probabilities.sqrt());
  return signs.sub(probabilities.mul(signs.sum(1, true))).div_(std::numbers::sqrt2);
}

}  // namespace

CostEstimator::CostEstimator(const Model& floats, const Normalization& normalization,
                             Kernels& kernels)
    : workspace_(floats, ElementType::kFloat32, normalization, Workspace::Use::kTraining),
      network_(floats, workspace_, kernels),
      random_(0),
      sums_(floats.graph().size()) {
  kernels.stage_weights(workspace_.view(), Mode());
}

void CostEstimator::add(const at::Tensor& images, const std::vector<at::Tensor>& errors) {
  for (const auto measure : {&Deviation::squared_error, &Deviation::divergence}) {
    const at::Tensor logits = network_.forward(images, {}, {.trains = true});
    network_.backward(
        direction_for(measure, logits, random_), [](int, const at::Tensor&) {},
        [&](NodeId id, const at::Tensor& gradient) {
          if (!errors[id].defined()) return;
          const at::Tensor moves = gradient.mul(errors[id]).sum({1, 2, 3});
          sums_[id].*measure +=
              moves.square().sum().nan_to_num(std::numeric_limits<float>::max()).item<double>();
        });
  }
  images_ += static_cast<double>(images.size(0));
}

}  // namespace qat
