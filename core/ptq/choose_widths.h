#pragma once

#include "core/ptq/passes.h"
#include "core/quant/width_choice.h"

namespace qat {

// What is needed to choose the widths of a pass's model, whose own placement has the wide ones.
struct WidthQuestion {
  Placement narrow;  // With every layer narrow that may be.
  std::function<int64_t(const Model&)> file_bytes;
  Sweep unseen;  // Images that are not among the pass's own.
};

// The layers whose weights a file would store in fewer bytes with `narrow`.
std::vector<NodeId> narrowable_layers(const Graph& graph, const Placement& wide,
                                      const Placement& narrow);

// `wide`, with the weights of these layers as in `narrow`.
Placement with_narrow_layers(Placement wide, const Placement& narrow,
                             const std::vector<NodeId>& layers);

// The bytes by which a file may yet grow: a range that moves can need a clamp of its own there.
inline int64_t room_for_training(const Placement& placement) {
  return 300 * std::ssize(placement.quantizers);
}

// Measures what narrowing each layer alone does to the logits, and narrows those first that cost
// the least for the bytes that they save. It scores models along that way, and picks the one that
// suits the budget. It leaves the pass's model half done.
WidthChoice choose_widths(const PassContext& context, const WidthQuestion& question);

// Whether a drop of so many points is within the budget's, if it has one.
inline bool meets(const Budget& budget, double drop) {
  return !budget.top1_drop || drop <= *budget.top1_drop + 1e-9;
}

// The top-1 of the pass's model, quantized, on these images.
double top1_on(const PassContext& context, const Sweep& images);

}  // namespace qat
