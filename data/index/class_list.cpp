#include "data/index/class_list.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "data/index/listing.h"
#include "data/index/lists/column_names.h"
#include "data/index/lists/csv.h"
#include "data/index/lists/text_file.h"
#include "data/index/spelling.h"

namespace qat {
namespace {

constexpr size_t kWordNetIdLength = 9;

constexpr int kMaxTitleLines = 3;

struct Entry {
  std::string name;
  std::string origin;
  std::string place;  // Completes "'cat' is ... too".
};

// A name may hold commas, so a line is one name, but for a spreadsheet's quotes and empty cells.
std::string name_on(std::string_view line) {
  line = trim(line);
  for (const char separator : kSeparators) {
    const Cells cells = first_record(line, separator);
    if (cells.size() == 1 && cells.front() != line) return std::string(trim(cells.front()));
  }
  return std::string(line);
}

struct Header {
  LineCursor rows;
  char separator = 0;  // 0 if a line is one name.
  size_t column = 0;
};

// Of several such columns, as in "class_id,class_name", the one with words.
std::optional<size_t> name_column(const Cells& header, const Cells& first_row) {
  for (size_t at = 0; at < header.size(); ++at) {
    const ColumnKind kind = column_kind(header[at]);
    const bool has_words = at < first_row.size() && class_number(first_row[at]) < 0;
    if ((kind == ColumnKind::kLabel || kind == ColumnKind::kLikelyLabel ||
         kind == ColumnKind::kImageOrLabel) &&
        (header.size() == 1 || has_words)) {
      return at;
    }
  }
  return std::nullopt;
}

// A lone word such as "label" is a class, unless it comes first or is set off from a title.
Header find_header(const LineCursor& start) {
  LineCursor at = start;
  bool is_set_off = true;
  for (int above = 0; above <= kMaxTitleLines && !at.at_end(); ++above) {
    const std::string_view line = at.line();
    const int64_t number = at.number();
    at.next();
    for (const char separator : kSeparators) {
      const Cells cells = first_record(line, separator);
      const auto column = name_column(cells, first_record(at.rest(), separator));
      if (column && cells.size() > 1) return {at, separator, *column};
      if (column && is_set_off) return {at};
    }
    is_set_off = at.number() > number + 1 || line.starts_with("sep=");
  }
  return {start};
}

std::vector<Entry> entries_in(const std::filesystem::path& path) {
  std::vector<Entry> entries;
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    for (const std::string& name : list_folder(path).folders) {
      entries.push_back({name, path / name, "a folder there"});
    }
    return entries;
  }
  const std::string text = read_text(path);
  auto [at, separator, column] = find_header(LineCursor(text));
  int64_t last_number = -1;
  for (; !at.at_end(); at.next()) {
    const std::string origin = fmt::format("{}:{}", path.string(), at.number());
    Cells cells = separator == 0 ? Cells{name_on(at.line())} : first_record(at.line(), separator);
    cells.resize(column + 1);
    const int64_t number = column == 0 ? -1 : class_number(cells.front());
    if (cells.back().empty() || number < std::exchange(last_number, number)) {
      throw InputError("{}: each row must name a class, in the model's order. Mend or sort them",
                       origin);
    }
    entries.push_back(
        {std::string(class_name_in(cells.back())), origin, fmt::format("on line {}", at.number())});
  }
  return entries;
}

}  // namespace

ClassNames read_class_list(const std::filesystem::path& path, CaseVariants case_variants) {
  const auto spelling = case_variants == CaseVariants::kKeep ? plain_spelling : caseless_spelling;
  const std::vector<Entry> entries = entries_in(path);
  ClassNames names;
  std::map<std::string, const Entry*> firsts;
  for (const Entry& entry : entries) {
    const auto [first, is_new] = firsts.emplace(spelling(entry.name), &entry);
    if (!is_new) {
      const bool differ = plain_spelling(first->second->name) != plain_spelling(entry.name);
      throw InputError("{}: '{}' is {} too{}. Give each class its own name{}", entry.origin,
                       entry.name, first->second->place,
                       differ ? fmt::format(", as '{}'", first->second->name) : "",
                       differ ? ", or set data.case_variants: keep" : "");
    }
    names.push_back(entry.name);
  }
  if (names.empty()) {
    throw InputError("{}: there are no classes here. List one a line, in the model's order",
                     path.string());
  }
  return names;
}

std::string_view class_name_in(std::string_view text) {
  const std::string_view word = text.substr(0, text.find_first_of(" \t,;:"));
  return is_wordnet_id(word) ? word : text;
}

bool is_wordnet_id(std::string_view text) {
  return text.size() == kWordNetIdLength && text.starts_with('n') &&
         text.find_first_not_of("0123456789", 1) == std::string_view::npos;
}

int64_t class_number(std::string_view text) {
  // Without a point or a sign, "2e1" is more likely a name.
  const bool may_have_exponent = text.find_first_of(".+") != std::string_view::npos;
  double number = -1;
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), number,
                      may_have_exponent ? std::chars_format::general : std::chars_format::fixed);
  const bool is_whole = number >= 0 && number < 0x1p63 && number == std::trunc(number);
  return error == std::errc() && end == text.data() + text.size() && is_whole
             ? static_cast<int64_t>(number)
             : -1;
}

}  // namespace qat
