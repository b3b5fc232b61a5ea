#pragma once

// Which columns of a table hold the image, its class and its split.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "data/index/layout.h"
#include "data/index/lists/column_names.h"
#include "data/index/lists/table.h"

namespace qat {

enum class Part : uint8_t { kTraining, kValidation, kTest };

struct Columns {
  size_t image = 0;
  std::vector<size_t> label;  // Several are one-hot.
  std::optional<size_t> split;
  ColumnKind split_kind = ColumnKind::kSplit;
};

// Throws InputError, which names the key that settles it, where there is more than one reading.
Columns choose_columns(const Table& table, const ListColumns& named, const ImageTest& is_there);

// Empty past the end of `cells`.
std::string_view cell_at(const Cells& cells, size_t column);

// 1 or 0, true or false, yes or no. An empty cell is false.
std::optional<bool> flag_in(std::string_view cell);

// The split that a cell names, in a column of that kind.
std::optional<Part> part_in(std::string_view cell, ColumnKind kind);

}  // namespace qat
