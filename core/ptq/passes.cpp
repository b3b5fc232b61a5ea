#include "core/ptq/passes.h"

#include <array>

namespace qat {
namespace {

struct Pass {
  void (*run)(const PassContext&);
  bool QuantizationOptions::* asked_for;  // Null: it always runs.
  bool moves_weights;

  [[nodiscard]] bool is_wanted(const QuantizationOptions& options) const {
    return asked_for == nullptr || options.*asked_for;
  }
};

constexpr auto kPasses = std::to_array<Pass>({
    {passes::smooth_outliers, &QuantizationOptions::smooth_outliers, true},
    {passes::clamp_outliers, &QuantizationOptions::clamp_outliers, true},
    {passes::calibrate, nullptr, false},
    {passes::compensate_rounding, &QuantizationOptions::compensate_rounding, true},
    {passes::balance_rounding, &QuantizationOptions::balance_rounding, true},
});

}  // namespace

void run_passes(const PassContext& context) {
  for (const Pass& pass : kPasses) {
    if (!pass.is_wanted(context.options.quantization)) continue;
    pass.run(context);
    if (!pass.moves_weights) continue;
    // Processors of different models may break a near tie differently, so all take rank 0's result.
    for (const at::Tensor& moved : {context.model.parameters(), context.model.output_scales()}) {
      if (context.group.rank() > 0) moved.zero_();
      context.group.all_reduce(moved, Reduction::kSum);
    }
  }
}

}  // namespace qat
