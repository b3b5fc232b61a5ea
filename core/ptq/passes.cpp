#include "core/ptq/passes.h"

#include <algorithm>
#include <array>

namespace qat {
namespace {

struct Preparing {
  bool (*run)(const PassContext&);
  bool QuantizationOptions::* asked_for;
};

constexpr auto kPreparations = std::to_array<Preparing>({
    {passes::smooth_outliers, &QuantizationOptions::smooth_outliers},
    {passes::equalize, &QuantizationOptions::equalize},
    {passes::clamp_outliers, &QuantizationOptions::clamp_outliers},
});

// Weight grids are fitted all at once, so none is pinned if any is learned.
Pins pins_of(const PassContext& context) {
  const QuantizationOptions& options = context.options.quantization;
  const bool learns = std::ranges::any_of(context.model.placement().nodes, [](const auto& placed) {
    return placed.weights && placed.weights->method().learns_scale;
  });
  return {.weights = chooses_codes(options) && !learns,
          .activations = options.reconstruction_steps > 0,
          .learned_weights = chooses_codes(options) && learns};
}

}  // namespace

void agree_on_model(const PassContext& context) {
  if (context.group.size() == 1) return;
  for (const at::Tensor& buffer : context.model.buffers()) {
    if (context.group.rank() > 0) buffer.zero_();
    context.group.all_reduce(buffer, Reduction::kSum);
  }
}

void prepare_for_rounding(const PassContext& context) {
  for (const Preparing& pass : kPreparations) {
    if (context.options.quantization.*pass.asked_for && pass.run(context)) agree_on_model(context);
  }
  passes::calibrate(context);
}

PassOutcome run_passes(const PassContext& context) {
  const Model& model = context.model;
  const QuantizationOptions& options = context.options.quantization;
  const PassMemory* memory = context.memory;
  if (memory != nullptr && memory->floats && memory->fitted) {
    const bool rescaled = !model.parameters().equal(memory->floats->parameters());
    model.copy_state(*memory->fitted);
    passes::fit_blocks(context, *memory->floats);
    return {rescaled, pins_of(context)};
  }
  const at::Tensor before = model.parameters().clone();
  prepare_for_rounding(context);
  const bool rescaled = !model.parameters().equal(before);
  const Model floats = model.copy_on(model.device());
  if (options.balance_rounding) passes::balance_rounding(context);
  passes::fit_blocks(context, floats);
  return {rescaled, pins_of(context)};
}

}  // namespace qat
