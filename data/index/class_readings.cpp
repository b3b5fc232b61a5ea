#include "data/index/class_readings.h"

#include <algorithm>
#include <array>
#include <functional>
#include <optional>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "data/index/class_index.h"
#include "data/index/class_list.h"
#include "data/index/listing.h"
#include "data/index/lists/column_names.h"
#include "data/index/lists/csv.h"
#include "data/index/lists/markdown.h"
#include "data/index/lists/text_file.h"

namespace qat {
namespace fs = std::filesystem;
namespace {

constexpr size_t kMaxClassListBytes = size_t{1} << 25U;
constexpr int kMaxTitleLines = 3;

// A name may hold commas, so a line is one name, but for a spreadsheet's quotes and empty cells.
std::string name_on(std::string_view line) {
  line = trim(line);
  for (const char separator : kSeparators) {
    if (line.find(separator) == std::string_view::npos && !line.starts_with('"')) continue;
    const Cells cells = first_record(line, separator);
    if (cells.size() == 1 && cells.front() != line) return std::string(trim(cells.front()));
  }
  return std::string(line);
}

struct Header {
  LineCursor rows;
  char separator = 0;  // 0 if a line is one name.
  size_t column = 0;
  std::optional<size_t> number_column;
};

// Whatever comes first, or else a column of numbers that is named so.
std::optional<size_t> number_column(const Cells& header, const Cells& first_row, size_t names) {
  if (names > 0) return 0;
  for (size_t at = 1; at < std::min(header.size(), first_row.size()); ++at) {
    if (names_a_number(header[at]) && class_number(first_row[at]) >= 0) return at;
  }
  return std::nullopt;
}

bool ends_like_title(std::string_view text) {
  const std::string words = " " + lower_case(text);
  return std::ranges::any_of(std::array{" classes", " labels", " names", " categories"},
                             [&](const char* ending) { return words.ends_with(ending); });
}

// Such as "My classes" or "Bird species:".
bool is_title(std::string_view line) {
  const std::string_view words = trim(line);
  return words.ends_with(':') || (words.find(' ') != std::string::npos && ends_like_title(words));
}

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

// Such as "No,Animal" above "0,cat": any two words, where the rows begin to count.
std::optional<Header> header_of_pairs(LineCursor at) {
  const std::string_view line = at.line();
  at.next();
  for (const char separator : kSeparators) {
    const Cells cells = first_record(line, separator);
    const Cells first_row = first_record(at.rest(), separator);
    if (cells.size() != 2 || first_row.size() != 2) continue;
    for (const size_t numbers : {0, 1}) {
      const int64_t first = class_number(first_row[numbers]);
      if ((first == 0 || first == 1) && class_number(cells[numbers]) < 0 &&
          class_number(first_row[1 - numbers]) < 0)
        return Header{at, separator, 1 - numbers, numbers};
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
      const Cells first_row = first_record(at.rest(), separator);
      const auto column = name_column(cells, first_row);
      if (column && cells.size() > 1)
        return {at, separator, *column, number_column(cells, first_row, *column)};
      if (column && is_set_off) return {at};
    }
    is_set_off = at.number() > number + 1 || line.starts_with("sep=");
  }
  if (const std::optional<Header> header = header_of_pairs(start)) return *header;
  at = start;
  if (at.at_end() || !is_title(at.line())) return {start};
  at.next();
  return {at.at_end() || is_title(at.line()) ? start : at};
}

std::string unquoted(std::string_view name) {
  const bool is_quoted = name.size() > 2 && name.starts_with('\'') && name.ends_with('\'');
  return std::string(is_quoted ? name.substr(1, name.size() - 2) : name);
}

// Of a line such as "0 cat", "0 - cat", "cat,0" or "cat: 0". Nothing if it has no such two.
std::optional<std::pair<std::string, std::string>> number_and_name(std::string_view line) {
  constexpr std::string_view kBetween = " \t,;|:=";
  const size_t end = line.find_first_not_of("0123456789");
  if (const size_t last = line.find_last_of(kBetween); end == 0 && last != std::string_view::npos) {
    const std::string number(line.substr(last + 1));
    const std::string_view name = line.substr(0, line.find_last_not_of(kBetween, last) + 1);
    if (class_number(number) >= 0) return std::pair(number, unquoted(name_on(name)));
  }
  size_t start = line.find_first_not_of(" \t,;|:=.)", end);
  if (end == 0 || start == end || start == std::string_view::npos) return std::nullopt;
  if (line.substr(start).starts_with("- ")) start += 2;
  return std::pair(std::string(line.substr(0, end)), unquoted(name_on(line.substr(start))));
}

// Takes off the bullets or single quotes that every line has.
Reading without_marks(Reading lines) {
  for (const std::string_view bullet : {"- ", "* ", "+ ", "\u2022 ", "\u2022\t"}) {
    const auto has_it = [&](const ListedClass& listed) { return listed.name.starts_with(bullet); };
    if (!std::ranges::all_of(lines, has_it)) continue;
    for (auto& [name, line] : lines)
      name = std::string(class_name_in(trim(name.substr(bullet.size()))));
  }
  if (std::ranges::all_of(
          lines, [](const ListedClass& listed) { return unquoted(listed.name) != listed.name; })) {
    for (auto& [name, line] : lines) name = unquoted(name);
  }
  return lines;
}

// No model has one class, so a lone line holds them all, as in "Classes: cat, dog".
Reading classes_on(const ListedClass& lone) {
  std::string_view text = lone.name;
  if (const size_t colon = text.find(':');
      colon != std::string_view::npos && ends_like_title(text.substr(0, colon)))
    text.remove_prefix(colon + 1);
  for (const char separator : kSeparators) {
    const Cells cells = first_record(text, separator);
    if (cells.size() < 2 || std::ranges::count(cells, "") > 0) continue;
    Reading row;
    for (const std::string& cell : cells) row.push_back({cell, lone.line});
    return row;
  }
  return {lone};
}

struct NumberedLines {
  Reading names;
  Reading numbers;
};

// Nothing if a line has no number, or if only that tells them apart, as in "type 1" and "type 2".
std::optional<NumberedLines> parts_of(const Reading& lines) {
  NumberedLines parts;
  for (const auto& [text, line] : lines) {
    const auto both = number_and_name(text);
    if (!both) return std::nullopt;
    parts.numbers.push_back({both->first, line});
    parts.names.push_back({both->second, line});
  }
  const bool names_differ = std::ranges::adjacent_find(parts.names, std::not_equal_to(),
                                                       &ListedClass::name) != parts.names.end();
  return names_differ ? std::optional(std::move(parts)) : std::nullopt;
}

std::vector<int64_t> values_of(const Reading& numbers) {
  std::vector<int64_t> values;
  for (const ListedClass& number : numbers) values.push_back(class_number(number.name));
  return values;
}

bool counts_up(const std::vector<int64_t>& numbers) {
  const auto skips = [](int64_t one, int64_t next) { return next - 1 != one; };
  return std::ranges::adjacent_find(numbers, skips) == numbers.end();
}

// Lines that are numbered one after another also offer their names alone, and their numbers.
std::vector<Reading> with_parts_of_lines(Reading lines) {
  std::optional<NumberedLines> parts = parts_of(lines);
  if (!parts || !counts_up(values_of(parts->numbers))) return {std::move(lines)};
  return {std::move(lines), std::move(parts->names), std::move(parts->numbers)};
}

std::vector<Reading> text_readings(const fs::path& list, const std::string& text) {
  auto [at, separator, column, numbers] = find_header(LineCursor(text));
  Reading names;
  Reading firsts;
  int64_t last_number = -1;
  for (; !at.at_end() && std::ssize(names) <= kMaxClasses; at.next()) {
    Cells cells = separator == 0 ? Cells{name_on(at.line())} : first_record(at.line(), separator);
    cells.resize(std::max(column, numbers.value_or(0)) + 1);
    const int64_t number = numbers ? class_number(cells[*numbers]) : -1;
    if (cells[column].empty() || number < std::exchange(last_number, number)) {
      throw InputError("{}:{}: each row must name a class, in the model's order. Mend or sort them",
                       list.string(), at.number());
    }
    names.push_back({std::string(class_name_in(cells[column])), at.number()});
    if (numbers) firsts.push_back({cells[*numbers], at.number()});
  }
  if (numbers) return {std::move(names), std::move(firsts)};
  if (names.size() == 1) return {without_marks(classes_on(names.front()))};
  return with_parts_of_lines(without_marks(std::move(names)));
}

}  // namespace

std::vector<Reading> readings_of(const fs::path& list) {
  if (std::error_code ignored; fs::is_directory(list, ignored)) {
    Reading folders;
    for (const std::string& name : list_folder(list).folders) folders.push_back({name});
    return {folders};
  }
  std::string text = read_text(list, kMaxClassListBytes);
  std::optional<std::vector<Reading>> readings = index_readings(list, text);
  return readings ? std::move(*readings) : text_readings(list, without_markdown(std::move(text)));
}

bool has_shuffled_numbers(const Reading& lines) {
  if (lines.empty() || lines.front().line == 0) return false;
  const std::optional<NumberedLines> parts = parts_of(lines);
  if (!parts) return false;
  std::vector<int64_t> numbers = values_of(parts->numbers);
  if (counts_up(numbers)) return false;
  std::ranges::sort(numbers);
  return numbers.front() <= 1 && counts_up(numbers);
}

}  // namespace qat
