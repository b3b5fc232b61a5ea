#pragma once

#include "core/ptq/choose_widths.h"
#include "core/run/post_training.h"

namespace qat {

// The recipe's options, with a rule after its own for each layer that the budget has made narrow.
QuantizationOptions with_chosen_widths(const Graph& graph, QuantizationOptions options,
                                       const WidthChoice& choice);

// Throws InputError, which gives the smallest size there is, if the recipe's budget is below that.
void require_reachable_size(const Recipe& recipe, const ModelCard& card);

// A run's side of quantization.budget. Without one it does nothing.
class BudgetKeeper {
 public:
  BudgetKeeper(const Run& run, WidthChoice& choice, PostTraining& post_training);

  // For the passes. They leave out the images that a drop is measured on.
  [[nodiscard]] PassContext context_for(const Model& model) const;

  // Before the passes: chooses, unless that has been done. Returns the placement that the run's
  // model should have, if it has another.
  std::optional<Placement> choose();
  // After them: whether their model is within a top1_drop. If not, it chooses the next larger
  // file, or throws InputError if there is none.
  bool accepts(const PassContext& context);

 private:
  [[nodiscard]] Sweep unseen_images() const;
  [[nodiscard]] int64_t unseen_batches() const;
  void say_curve() const;

  Run run_;
  const Budget& budget_;
  WidthChoice& choice_;
  PostTraining& post_training_;
};

}  // namespace qat
