#include "core/ptq/passes.h"

namespace qat::passes {
namespace {

constexpr float kHarmlessWeight = 15;
constexpr float kMedians = 16;
constexpr float kHeadroom = 120.0F / 128;

}  // namespace

bool clamp_outliers(const PassContext& context) {
  const Model& model = context.model;
  int64_t changed = 0;
  for (NodeId id = 0; id < model.graph().size(); ++id) {
    const std::optional<QuantizerSpec>& spec = model.placement()[id].weights;
    if (!spec || spec->per_channel) continue;
    const at::Tensor weights = model.weights_of(model.parameters(), id);
    std::vector<int64_t> column(weights.dim(), 1);
    column[0] = -1;
    const at::Tensor factors = model.norm_factors(id).abs().view(column);
    const at::Tensor folded = weights.abs().mul(factors);
    const float usual = kMedians * folded.median().item<float>();
    if (usual == 0 || folded.max().item<float>() <= larger(usual, kHarmlessWeight)) continue;
    const at::Tensor limits = factors.reciprocal().mul(power_of_two_from(usual) * kHeadroom);
    changed += weights.abs().gt(limits).sum().item<int64_t>();
    weights.clamp_(limits.neg(), limits);
  }
  context.say(fmt::format("clamped {} outlying weights", changed));
  return changed > 0;
}

}  // namespace qat::passes
