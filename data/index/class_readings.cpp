#include "data/index/class_readings.h"

#include <algorithm>
#include <array>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "data/index/class_list.h"
#include "data/index/listing.h"
#include "data/index/lists/column_names.h"
#include "data/index/lists/csv.h"
#include "data/index/lists/text_file.h"
#include "data/index/spelling.h"

namespace qat {
namespace fs = std::filesystem;
namespace {

constexpr size_t kMaxClassListBytes = size_t{1} << 25U;
constexpr int kMaxTitleLines = 3;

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
  std::optional<size_t> number_column;
};

// As "id", "class_idx" or "Label" do, and "count" does not.
bool names_a_number(std::string_view name) {
  const std::string word = lower_case(name);
  return std::ranges::any_of(std::array{"id", "idx", "index", "number", "label", "class", "target"},
                             [&](const char* ending) { return word.ends_with(ending); });
}

// Whatever comes first, or else a column of numbers that is named so.
std::optional<size_t> number_column(const Cells& header, const Cells& first_row, size_t names) {
  if (names > 0) return 0;
  for (size_t at = 1; at < std::min(header.size(), first_row.size()); ++at) {
    if (names_a_number(header[at]) && class_number(first_row[at]) >= 0) return at;
  }
  return std::nullopt;
}

// Such as "My classes" or "Bird species:".
bool is_title(std::string_view line) {
  const std::string words = lower_case(trim(line));
  return words.ends_with(':') || words.ends_with(" classes") || words.ends_with(" labels") ||
         words.ends_with(" names") || words.ends_with(" categories");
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
  at = start;
  if (at.at_end() || !is_title(at.line())) return {start};
  at.next();
  return {at.at_end() || is_title(at.line()) ? start : at};
}

// Of a line such as "0 cat", "cat,0" or Python's "{0: 'cat',". Nothing if it has no such two.
std::optional<std::pair<std::string, std::string>> number_and_name(std::string_view line) {
  line = trim(line.substr(line.starts_with('{') ? 1 : 0));
  const size_t end = line.find_first_not_of("0123456789");
  if (const size_t last = line.find_last_of("\t,;|"); end == 0 && last != std::string_view::npos) {
    const std::string number(trim(line.substr(last + 1)));
    if (class_number(number) >= 0) return std::pair(number, name_on(line.substr(0, last)));
  }
  const size_t start = line.find_first_not_of(" \t,;|:=.)", end);
  if (end == 0 || start == end || start == std::string_view::npos) return std::nullopt;
  std::string_view name = line.substr(start);
  if (const size_t close = name.rfind(name.front());
      close > 0 && (name.front() == '\'' || name.front() == '"'))
    name = name.substr(1, close - 1);
  return std::pair(std::string(line.substr(0, end)), std::string(name));
}

// Lines that are numbered one after another also offer their names alone, and their numbers.
std::vector<Reading> with_parts_of_lines(Reading lines) {
  Reading names;
  Reading numbers;
  for (const auto& [text, line] : lines) {
    const auto parts = number_and_name(text);
    if (!parts ||
        (!numbers.empty() && class_number(parts->first) != class_number(numbers.back().name) + 1))
      break;
    numbers.push_back({parts->first, line});
    names.push_back({parts->second, line});
  }
  if (lines.size() != 1)
    return names.size() == lines.size() ? std::vector{lines, names, numbers}
                                        : std::vector<Reading>{lines};
  // No model has one class, so this line holds them all.
  for (const char separator : kSeparators) {
    const Cells cells = first_record(lines.front().name, separator);
    if (cells.size() < 2 || std::ranges::count(cells, "") > 0) continue;
    Reading row;
    for (const std::string& cell : cells) row.push_back({cell, lines.front().line});
    return {row};
  }
  return {lines};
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
  return numbers ? std::vector{names, firsts} : with_parts_of_lines(std::move(names));
}

// Reads what Keras, Hugging Face, torchvision's class_to_idx and people write.
class JsonReader {
 public:
  explicit JsonReader(const fs::path& list) : list_(list) {}

  // Nothing if `text` is no JSON.
  std::optional<std::vector<Reading>> read(const std::string& text) {
    const auto limit_depth = [&](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
      if (depth > kMaxDepth) reject(fmt::format("it is nested more than {} deep", kMaxDepth));
      return true;
    };
    Json whole =
        Json::parse(text, limit_depth, /*allow_exceptions=*/false, /*ignore_comments=*/true);
    if (!whole.is_structured()) return std::nullopt;
    const Json classes = unwrapped(std::move(whole));
    for (const auto& [key, value] : classes.items()) add(classes.is_object() ? key : "", value);
    return readings();
  }

 private:
  using Json = nlohmann::json;
  static constexpr int kMaxDepth = 8;

  [[noreturn]] void reject(std::string_view problem) const {
    throw InputError(
        R"({}: {}. Write the classes in the model's order, as in ["cat", "dog"] or {{"0": "cat", "1": "dog"}})",
        list_.string(), problem);
  }

  static Json unwrapped(Json whole) {
    for (const char* key : {"id2label", "label_names", "class_names", "classes", "names", "labels",
                            "categories", "class_to_idx", "label2id"}) {
      if (whole.contains(key) && whole[key].is_structured()) return std::move(whole[key]);
    }
    return whole;
  }

  // -1 if it is none. Numbers that were keys once are strings.
  static int64_t number_in(const Json& value) {
    if (value.is_number_integer()) return value;
    return value.is_string() ? class_number(value.get<std::string>()) : -1;
  }

  // Of a class that is an object. -1 if its id is no number.
  static std::optional<int64_t> number_among(const Json& fields) {
    for (const char* name : {"id", "index"}) {
      if (fields.contains(name)) return number_in(fields[name]);
    }
    for (const auto& [name, value] : fields.items()) {
      if (names_a_number(name) && number_in(value) >= 0) return number_in(value);
    }
    return std::nullopt;
  }

  void add(const std::string& key, const Json& value) {
    int64_t number = key.empty() ? std::ssize(classes_) : class_number(key);
    std::vector<std::string> names;
    if (value.is_number_integer() || (number < 0 && number_in(value) >= 0)) {
      names = {key.empty() ? value.dump() : key};
      if (!key.empty()) number = number_in(value);
    } else if (value.is_object()) {
      number = number_among(value).value_or(number);
      for (const char* field : {"name", "label", "class"}) {
        if (value.contains(field) && value[field].is_string() &&
            (names.empty() || number_in(value[field]) < 0))
          names.push_back(value[field]);
      }
    } else if (value.size() == 2 && value[0].is_number_integer() && value[1].is_string()) {
      number = value[0];
      names = {value[1].get<std::string>()};
    } else if (std::ranges::all_of(value, &Json::is_string)) {
      names.assign(value.begin(), value.end());
    }
    // JSON's keys have no order, and sorted WordNet IDs are that of ImageNet's models.
    if (number < 0 && is_wordnet_id(key)) {
      number = std::ssize(classes_);
      names.insert(names.begin(), key);
    }
    for (std::string& name : names) name = printable(plain_spelling(name));
    std::erase(names, "");
    if (names.empty() || number < 0)
      reject(fmt::format("'{:.80}' is no class with a number", key.empty() ? value.dump() : key));
    if (!classes_.emplace(number, std::move(names)).second)
      reject(fmt::format("two classes have the number {}", number));
  }

  [[nodiscard]] std::vector<Reading> readings() const {
    std::vector<Reading> all(3);
    for (const auto& [number, names] : classes_) {
      if (number != classes_.begin()->first + std::ssize(all[0]))
        reject(fmt::format("no class has the number {}", number - 1));
      all[0].push_back({names.front()});
      all[1].push_back({names.back()});
      all[2].push_back({std::to_string(number)});
    }
    return all;
  }

  const fs::path& list_;
  std::map<int64_t, std::vector<std::string>> classes_;
};

// Python quotes a name as JSON does only if it has an apostrophe.
std::string python_list_as_json(std::string text) {
  bool is_within_double_quotes = false;
  for (char& letter : text) {
    if (letter == '"') is_within_double_quotes = !is_within_double_quotes;
    if (letter == '\'' && !is_within_double_quotes) letter = '"';
  }
  return text;
}

std::optional<std::vector<Reading>> json_readings(const fs::path& list, const std::string& text) {
  auto readings = JsonReader(list).read(text);
  if (readings || lower_case(list.extension().native()) != ".json") return readings;
  throw InputError(
      "{}: this is not valid JSON in UTF-8. Mend it, or list one class a line in a .txt",
      list.string());
}

}  // namespace

std::vector<Reading> readings_of(const fs::path& list) {
  if (std::error_code ignored; fs::is_directory(list, ignored)) {
    Reading folders;
    for (const std::string& name : list_folder(list).folders) folders.push_back({name});
    return {folders};
  }
  std::string text = read_text(list, kMaxClassListBytes);
  if (trim(text).starts_with("['")) text = python_list_as_json(text);
  std::optional<std::vector<Reading>> readings = json_readings(list, text);
  return readings ? std::move(*readings) : text_readings(list, text);
}

bool has_shuffled_numbers(const Reading& lines) {
  std::vector<int64_t> numbers;
  for (const auto& [text, line] : lines) {
    const auto parts = number_and_name(text);
    if (!parts || line == 0) return false;
    numbers.push_back(class_number(parts->first));
  }
  if (std::ranges::is_sorted(numbers)) return false;
  std::ranges::sort(numbers);
  return numbers.front() <= 1 && numbers.back() < numbers.front() + std::ssize(numbers) &&
         std::ranges::adjacent_find(numbers) == numbers.end();
}

}  // namespace qat
