#pragma once

// The rows of metrics.jsonl, and the same facts as lines for people.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/log/score.h"

namespace qat {

// Counted from the start of the run. Epoch 0 is before any training.
struct Moment {
  std::string_view phase;
  int64_t epoch = 0;
  int64_t step = 0;
};

// Means over the steps since the row before.
struct TrainRow {
  Moment moment;
  double loss = 0;
  double gradient_norm = 0;  // Before clipping. NaN if none was finite.
  double lr = 0;             // Of the last of them.
  double step_ms = 0;        // Without data_ms.
  double data_ms = 0;
  double images_per_s = 0;
};

// An activation's grid, from its lowest value to its highest.
struct QuantizerFigures {
  std::string name;
  double low = 0;
  double high = 0;
  double clipped_share = 0;
};

struct EvalRow {
  Moment moment;
  std::string_view model;  // "float", "unquantized", "simulated" or "int8".
  Score score;
  int64_t classes = 0;
  std::vector<QuantizerFigures> quantizers;
};

std::string to_json(const TrainRow& row);
std::string to_json(const EvalRow& row);
std::string to_json(const Score& score, const std::vector<std::string>& class_names);

// A row of either kind, as read back.
struct LoggedRow {
  std::string phase;
  int64_t step = 0;
  std::string model;                      // Empty in a training row.
  std::map<std::string, double> figures;  // Its other numbers, by field.
  std::vector<QuantizerFigures> quantizers;
};

// Passes over any line that is not a row.
std::vector<LoggedRow> parse_rows(std::string_view lines);

std::string to_text(const TrainRow& row);
std::string to_text(const EvalRow& row);
std::string to_text(const Score& score);

// Each class's top-1, line by line, and then their mean. Of more than `most`, the weakest.
std::vector<std::string> class_table(const Score& score,
                                     const std::vector<std::string>& class_names, size_t most);

struct SummaryRow {
  std::string model;
  Score score;
  std::string file;
  uintmax_t file_bytes = 0;
};

// The table that closes a run, line by line.
std::vector<std::string> summary_table(const std::vector<SummaryRow>& rows);

}  // namespace qat
