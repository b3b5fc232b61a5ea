#include "data/index/lists/label_file.h"

#include <algorithm>

#include "core/base/error.h"
#include "core/base/text.h"
#include "data/index/class_list.h"

namespace qat {
namespace {

std::string as_path(std::string_view cell) {
  std::string path(cell.substr(cell.starts_with("./") || cell.starts_with(".\\") ? 2 : 0));
  std::ranges::replace(path, '\\', '/');
  return path;
}

class RowReader {
 public:
  RowReader(const Table& table, Columns columns) : table_(table), columns_(std::move(columns)) {}

  [[nodiscard]] LabelRow read(const Cells& cells, int64_t line) const {
    LabelRow row = {.name = as_path(cell_at(cells, columns_.image)), .line = line};
    if (columns_.label.size() > 1) {
      row.label = hot_class(cells, line);
    } else if (!columns_.label.empty() && (cells.size() > 1 || !table_.header().empty())) {
      row.label = plain_class(trim(cell_at(cells, columns_.label.front())), line);
    }
    if (columns_.split) row.part = part(cell_at(cells, *columns_.split), line);
    return row;
  }

 private:
  [[noreturn]] void reject(int64_t line, std::string_view problem) const {
    throw InputError("{}:{}: {}", table_.file().string(), line, problem);
  }

  [[nodiscard]] std::string plain_class(std::string_view cell, int64_t line) const {
    if (cell.starts_with('"') && std::ranges::count(cell, '"') == 1) {
      reject(line, "the quote before this class is not closed. Close or remove it");
    }
    return std::string(class_name_in(cell));
  }

  // Empty if no column is marked. Without a header, the classes are the columns' numbers.
  [[nodiscard]] std::string hot_class(const Cells& cells, int64_t line) const {
    std::string name;
    for (size_t at = 0; at < columns_.label.size(); ++at) {
      const size_t column = columns_.label[at];
      const std::optional<bool> flag = flag_in(cell_at(cells, column));
      if (flag && !*flag) continue;
      if (!flag || !name.empty()) {
        reject(line,
               "an image has one class, so one of its class columns must be 1 and the others 0. "
               "Mend this row, or name the class's column or columns in data.label_column");
      }
      name = table_.header().empty() ? std::to_string(at) : table_.header()[column];
    }
    return name;
  }

  [[nodiscard]] Part part(std::string_view cell, int64_t line) const {
    if (const std::optional<Part> known = part_in(cell, columns_.split_kind)) return *known;
    reject(line, fmt::format("'{}' names no split. Write train, val or test", cell));
  }

  const Table& table_;
  Columns columns_;
};

}  // namespace

void for_each_row(const std::filesystem::path& file, const ListColumns& named,
                  const ImageTest& is_there, const std::function<void(LabelRow&)>& visit) {
  const ImageTest test = [&](const std::string& cell) { return is_there(as_path(cell)); };
  const Table table(file, test);
  const RowReader reader(table, choose_columns(table, named, test));
  table.for_each_row([&](const Cells& cells, int64_t line) {
    LabelRow row = reader.read(cells, line);
    visit(row);
  });
}

}  // namespace qat
