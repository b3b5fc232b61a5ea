#include "core/step/range_observers.h"

#include <ATen/ops/empty.h>

#include "core/step/observers.h"
#include "core/step/quantizer_column.h"

namespace qat {
namespace {

constexpr const char* kPlainObserver = "moving_average";

at::Tensor scheme_table(const Model& model) {
  const std::vector<ActivationQuantizer>& quantizers = model.placement().quantizers;
  const at::Tensor table = at::empty({std::ssize(quantizers), sizeof(Scheme)}, at::kByte);
  auto* scheme = static_cast<Scheme*>(table.data_ptr());
  for (const ActivationQuantizer& quantizer : quantizers) *scheme++ = quantizer.spec.scheme;
  return table.to(model.device());
}

}  // namespace

RangeObservers::RangeObservers(const Model& model, Kernels& kernels, double percentile,
                               Learned learned)
    : model_(model),
      kernels_(kernels),
      percentile_(percentile),
      schemes_(scheme_table(model)),
      power_of_two_(
          for_each_quantizer(model, [](const auto& q) { return q.spec.scheme.power_of_two; })
              .gt(0)
              .unsqueeze(1)),
      span_grids_(model.grids().new_zeros(model.grids().sizes())),
      counts_(span_grids_.new_zeros({span_grids_.size(0), kBins + 1}, at::kLong)) {
  const std::vector<ActivationQuantizer>& quantizers = model.placement().quantizers;
  std::map<std::string, std::vector<int64_t>> rows;
  for (int64_t index = 0; index < std::ssize(quantizers); ++index) {
    const QuantizerSpec& spec = quantizers[index].spec;
    if (quantizers[index].spans_bounds || spec.observer == kPlainObserver ||
        (spec.method().learns_scale && learned == Learned::kLeftOut)) {
      continue;
    }
    rows[spec.observer].push_back(index);
    if (!find_observer(spec.observer).reads_histogram) continue;
    histograms_.resize(quantizers.size());
    histograms_[index] = {
        counts_[index].data_ptr<int64_t>(),
        static_cast<const ValueRange*>(model.histogram_spans()[index].data_ptr())};
  }
  for (const auto& [observer, indices] : rows) {
    rows_[observer] = at::tensor(indices, at::kLong).to(model.device());
  }
}

void RangeObservers::fit(const at::Tensor& ranges, const at::Tensor& grids) {
  kernels_.fit_grids(static_cast<const ValueRange*>(ranges.data_ptr()),
                     static_cast<const Scheme*>(schemes_.data_ptr()),
                     static_cast<Grid*>(grids.data_ptr()), static_cast<int>(ranges.size(0)));
}

void RangeObservers::run(const at::Tensor& ranges, const at::Tensor& seen,
                         const at::Tensor& wanted) {
  const at::Tensor& spans = model_.histogram_spans();
  if (!histograms_.empty()) fit(spans, span_grids_);
  for (const auto& [observer, rows] : rows_) {
    const auto own = [&](const at::Tensor& all) { return all.index_select(0, rows); };
    wanted.index_copy_(0, rows,
                       observe(observer, {own(ranges), own(seen), own(counts_), own(spans),
                                          own(span_grids_), own(power_of_two_), percentile_}));
  }
}

}  // namespace qat
