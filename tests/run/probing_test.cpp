#include <ATen/Context.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/randn.h>

#include <catch2/catch_test_macros.hpp>

#include "core/run/probing/linear_classifier.h"

namespace qat::testing {
namespace {

constexpr int64_t kKinds = 4;

double share_right(const at::Tensor& predictions, const at::Tensor& labels) {
  return predictions.eq(labels).to(at::kDouble).mean().item<double>();
}

TEST_CASE("the linear fit sees past shared noise, and its estimate holds on new images") {
  at::manual_seed(1);
  const at::Tensor means = at::randn({kKinds, 30}, at::kDouble).mul_(0.6);
  const at::Tensor nuisance = at::randn({2, 30}, at::kDouble).mul_(0.6);
  const auto draw = [&](const at::Tensor& labels) {
    const int64_t count = labels.numel();
    return means.index_select(0, labels)
        .add(at::randn({count, 30}, at::kDouble))
        .add(at::randn({count, 2}, at::kDouble).mm(nuisance).mul(4));
  };
  const at::Tensor labels = at::arange(600).remainder(kKinds);
  const LinearFit fit = fit_linear({draw(labels)}, labels, kKinds + 1);
  const at::Tensor logits = fit.classifier.logits(draw(labels));
  const double right = share_right(logits.argmax(1), labels);
  CHECK(right > 0.9);
  CHECK(std::abs(share_right(fit.predictions[0], labels) - right) < 0.04);
  CHECK(std::abs(logits.softmax(1).amax(1).mean().item<double>() - right) < 0.08);
  CHECK(logits.softmax(1).select(1, kKinds).max().item<double>() < 1e-6);
}

TEST_CASE("features that say nothing, or are all the same, give a finite fit that does not learn") {
  at::manual_seed(2);
  const at::Tensor labels = at::arange(200).remainder(kKinds);
  for (const double spread : {0.0, 1.0}) {
    const LinearFit fit =
        fit_linear({at::randn({200, 300}, at::kDouble).mul(spread)}, labels, kKinds);
    CHECK(fit.classifier.weights.isfinite().all().item<bool>());
    CHECK(share_right(fit.predictions[0], labels) < 0.35);
  }
}

TEST_CASE("a change keeps the labels only if every class shows that it does") {
  const at::Tensor labels = at::arange(200).remainder(kKinds);
  CHECK(keeps_labels(labels, labels, labels, kKinds));
  const at::Tensor swapped = labels.where(labels.ge(2), labels.neg().add(1));
  CHECK_FALSE(keeps_labels(labels, swapped, labels, kKinds));
  const at::Tensor confused = labels.where(at::arange(200).lt(100), swapped);
  CHECK_FALSE(keeps_labels(confused, confused, labels, kKinds));
}

}  // namespace
}  // namespace qat::testing
