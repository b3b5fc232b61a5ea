#pragma once

// Several runs in one table.

#include <filesystem>
#include <string>
#include <vector>

namespace qat {

// All cells are text. The first `text_columns` hold what users wrote, and the rest numbers.
struct RunTable {
  struct Row {
    std::vector<std::string> cells;
    bool is_over_seeds = false;
  };

  std::vector<std::string> headings;
  size_t text_columns = 0;
  std::vector<Row> rows;
};

// Runs that differ only in their seed come together, followed by their mean and range. It times the
// models, so nothing else should be running. Throws InputError for a folder that holds no run.
RunTable compare_runs(const std::vector<std::filesystem::path>& folders);

}  // namespace qat
