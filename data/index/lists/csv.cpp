#include "data/index/lists/csv.h"

#include <algorithm>
#include <optional>

#include "core/base/text.h"

namespace qat {
namespace {

// Nothing, and `text` stays as it is, unless quotes enclose the whole cell.
std::optional<std::string> take_quoted(std::string_view& text, char separator) {
  if (!text.starts_with('"')) return std::nullopt;
  std::string cell;
  std::string_view rest = text;
  for (bool doubled = true; doubled; doubled = rest.starts_with('"')) {
    const size_t quote = rest.find('"', 1);
    if (quote == std::string_view::npos) return std::nullopt;
    cell += rest.substr(1, quote);
    rest.remove_prefix(quote + 1);
  }
  cell.pop_back();
  while (separator != ' ' && rest.starts_with(' ')) rest.remove_prefix(1);
  if (!rest.empty() && rest.front() != separator && rest.front() != '\n') return std::nullopt;
  text = rest;
  return cell;
}

std::string take_cell(std::string_view& text, char separator) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  if (std::optional<std::string> quoted = take_quoted(text, separator)) return std::move(*quoted);
  const auto end = std::ranges::find_if(text, [&](char c) { return c == separator || c == '\n'; });
  const std::string_view cell = {text.begin(), end};
  text.remove_prefix(cell.size());
  return std::string(trim(cell));
}

}  // namespace

Cells take_record(std::string_view& text, char separator) {
  Cells cells = {take_cell(text, separator)};
  while (text.starts_with(separator)) {
    text.remove_prefix(1);
    cells.push_back(take_cell(text, separator));
  }
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

}  // namespace qat
