#pragma once

// What report.html says, as plain data.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/log/diagnosis.h"
#include "core/log/verdict.h"
#include "core/quant/width_choice.h"

namespace qat {

struct Interval {
  double low = 0;
  double high = 0;
};

// How far logits are from a float model's, as means over the images.
struct Deviation {
  double squared_error = 0;  // Less each image's mean, which no prediction depends on.
  double divergence = 0;     // Kullback-Leibler, from the float model's probabilities.
};

// Ratios of signal to noise are in decibels.
struct LayerFinding {
  std::string name;
  std::string type;
  int weight_bits = 0;  // 0: float, or none.
  int activation_bits = 0;
  std::optional<Interval> range;  // Of its output's grid.
  Interval seen;                  // The extremes of its float output.
  double clipped_share = 0;
  std::optional<double> weight_snr;
  double own_snr = 0;    // Of its output, from float inputs.
  double model_snr = 0;  // The same within the quantized model.
  Deviation cost;        // Of quantizing it alone.
  bool is_estimate = false;
};

struct RuntimeFinding {
  size_t bytes = 0;
  double latency_ms = 0;
};

struct ChangedPrediction {
  std::string file;
  std::string label;
  std::string by_float;
  std::string by_int8;
};

// An image that the int8 model gets wrong.
struct Mistake {
  int64_t image = 0;  // Its index.
  std::string file;
  std::string label;
  std::string by_int8;
  double probability = 0;  // That it gives to its answer.
  bool is_only_int8s = false;
  std::string thumbnail;  // A JPEG of what the model saw. Empty if the file has gone bad.
};

// The two models, as the backend's Runner runs them.
struct Comparison {
  RuntimeFinding float_model;
  RuntimeFinding int8_model;
  std::string library;
  std::string float_library;
  bool is_target_runtime = false;
  int64_t images = 0;
  double divergence = 0;
  std::vector<ChangedPrediction> changes;
  std::vector<Mistake> mistakes;  // The surest of each kind, surest first.
};

struct Findings {
  std::string architecture;
  std::string target;
  std::vector<std::string> class_names;
  std::string recipe;
  int64_t steps = 0;
  bool complete = false;
  std::vector<LoggedRow> rows;
  std::map<std::string, Score> scores;  // The last of each model.
  Diagnosis diagnosis;                  // Empty until the run is complete.
  RunVerdict verdict;                   // Likewise.
  Score handed;                         // Of the int8 model, or before QAT the float one.

  // The rest is empty until QAT has begun.
  std::string widths;
  WidthChoice budget;                     // Its curve is empty if there is none.
  std::vector<std::string> chosen_rules;  // As YAML: the recipe's own, and then the budget's.
  std::optional<Comparison> comparison;
  int64_t probed_images = 0;
  bool lacks_float_weights = false;  // Some are only the values of their codes.
  std::vector<LayerFinding> layers;  // The costliest first.
  std::vector<std::string> rules;    // As YAML: the recipe's own, and then the suggested ones.
};

}  // namespace qat
