// Whether a complete run's model is any good, and what to try next.
#pragma once

#include <string>
#include <vector>

#include "core/log/score.h"

namespace qat {

// A class with fewer validation images is too small to judge.
inline constexpr int64_t kFewestToJudgeAClass = 10;

struct Outcome {
  Score handed;       // Of the model that the run hands over.
  Score float_model;  // Without images unless that other one is quantized.
  std::vector<std::string> class_names;
  // Of the stage that learned the classes, or else of QAT: each epoch's validation loss, and its
  // steps.
  std::vector<double> losses;
  int64_t steps = 0;
  std::string longer;  // The override that would make it twice as long. Empty if it takes no steps.
  bool learns_labels = false;
  double label_smoothing = 0;
  bool weighs_classes = false;
  std::string remedy;  // As in Diagnosis.
};

struct RunVerdict {
  std::string headline;
  std::vector<std::string> reasons;
  std::string next;
};

RunVerdict judge(const Outcome& outcome);

}  // namespace qat
