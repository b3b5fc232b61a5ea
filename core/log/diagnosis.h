// What a run's scores say about where its accuracy went, for the summary and the report.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/log/metrics.h"

namespace qat {

// By model: "float", "simulated" or "int8"; and in `last` also "calibrated", the int8 model before
// its first step, and "unquantized", QAT's last weights in float.
struct RunScores {
  std::map<std::string, Score> last;  // Of the files.
  std::map<std::string, Score> best;
  std::map<std::string, int64_t> best_steps;
  std::map<std::string, Score> passed_over;  // Last models whose place the best one took.
  // A run that was made longer falls back on the model that it had handed over, which need not be
  // the best. This has that model's step until a better one comes.
  std::map<std::string, int64_t> fallback_steps;
  // A pass has moved the float weights onto their codes, so how they score says little of training.
  bool codes_were_chosen = false;
};

struct Diagnosis {
  std::vector<std::string> sentences;
  std::string remedy;            // For the harm that training or quantizing did, if either did any.
  bool blames_training = false;  // More than quantizing, so that more bits would be no remedy.
};

// For a complete run. `norm_moved` says whether batch norm's statistics were live in QAT.
Diagnosis diagnose(const RunScores& scores, bool norm_moved);

}  // namespace qat
