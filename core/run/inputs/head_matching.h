// Which output of a pretrained head each class of a run takes.
#pragma once

#include <string>
#include <vector>

#include "core/recipe/recipe.h"
#include "core/run/inputs/data_set.h"
#include "core/state/model.h"

namespace qat {

inline constexpr int64_t kNewOutput = -1;

struct HeadMatch {
  std::vector<int64_t> outputs;  // For each class, a pretrained output or kNewOutput.
  int64_t pretrained_outputs = 0;
  bool by_name = false;
  // The head is taken by position on nobody's word, so only a score can show that it fits.
  bool needs_proof = false;
  // With `by_name`: the classes that only the data have, and those that only the weights have.
  ClassNames unknown;
  ClassNames unused;

  [[nodiscard]] int64_t new_outputs() const;
};

// `named` are the classes of `weights`, if they say. `classes` are the run's.
HeadMatch match_head(const NamedTensors& weights, const Graph& graph, const ClassNames& named,
                     const ClassNames& classes, const ClassSelection& selection, HeadChoice choice);

// As load_float_weights(), with the head rearranged. New outputs keep the values that they have.
void load_matched_weights(const Model& model, NamedTensors weights, const HeadMatch& match,
                          const std::string& source);

// The outputs of the head that the run would take rows from.
int64_t listed_count(const ClassNames& named, const ClassSelection& classes);

// Why a match has new outputs.
std::string describe_misfit(const HeadMatch& head);

}  // namespace qat
