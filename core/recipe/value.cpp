#include "core/recipe/value.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>
#include <span>
#include <utility>

#include "core/base/paths.h"
#include "core/base/text.h"
#include "data/preprocessing.h"

namespace qat::schema {
namespace fs = std::filesystem;
namespace {

// YAML allows a plus sign and 1_000, which from_chars does not.
template <class T>
std::optional<T> parse_whole_text(std::string_view given) {
  std::string text(trim(given));
  std::erase(text, '_');
  if (text.starts_with('+')) text.erase(0, 1);
  T value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::optional<double> parse_number(const Node& node, Range range) {
  const size_t slash = range.takes_fractions ? node.text.find('/') : std::string::npos;
  std::optional<double> value = parse_whole_text<double>(node.text.substr(0, slash));
  if (value && slash != std::string::npos) {
    *value /= parse_whole_text<double>(node.text.substr(slash + 1)).value_or(0);
  }
  if (!value || !std::isfinite(*value)) return std::nullopt;
  const bool too_low = range.excludes_low ? *value <= range.low : *value < range.low;
  const bool too_high = range.excludes_high ? *value >= range.high : *value > range.high;
  return too_low || too_high ? std::nullopt : value;
}

std::optional<int64_t> parse_integer(const Node& node) {
  if (const std::optional<int64_t> value = parse_whole_text<int64_t>(node.text)) return value;
  // 1e4 and 10.0 are whole numbers too. In much of the world 10.000 is another one, so not that.
  if (node.text.ends_with(".000")) return std::nullopt;
  const std::optional<double> value = parse_number(node, {.low = -0x1p53, .high = 0x1p53});
  if (!value || *value != std::trunc(*value)) return std::nullopt;
  return static_cast<int64_t>(*value);
}

// A single number counts as a list of one. Empty if any item is not allowed.
std::vector<double> parse_numbers(const Node& node, Range range) {
  const bool list = node.kind == Node::Kind::kList;
  std::vector<double> values;
  for (const Node& item : list ? std::span(node.children) : std::span(&node, 1)) {
    const std::optional<double> value = parse_number(item, range);
    if (!value) return {};
    values.push_back(*value);
  }
  return values;
}

std::string describe(Range range) {
  std::string low = fmt::format("{} {}", range.excludes_low ? "above" : "at least", range.low);
  if (std::isinf(range.high)) return low;
  return fmt::format("{} and {} {}", low, range.excludes_high ? "below" : "at most", range.high);
}

// The shortest text that gives the same double. PyYAML takes 1e-08 for a string, but not 1.0e-08.
std::string number_text(double value) {
  std::string text = fmt::format("{}", value);
  const size_t exponent = text.find('e');
  if (exponent != std::string::npos && text.find('.') == std::string::npos) {
    text.insert(exponent, ".0");
  }
  return text;
}

std::string list_text(std::span<const double> values) {
  std::vector<std::string> items(values.size());
  std::ranges::transform(values, items.begin(), number_text);
  return fmt::format("[{}]", fmt::join(items, ", "));
}

// Inside brackets, a decimal comma splits each number into two whole ones.
std::string comma_hint(const Node& node) {
  const auto has_no_point = [](const Node& item) {
    return item.text.find('.') == std::string::npos;
  };
  const bool split_up =
      node.children.size() > 3 && std::ranges::all_of(node.children, has_no_point);
  if (!split_up && node.text.find(',') == std::string::npos) return "";
  return " Write numbers with a decimal point and no comma, as in 0.5 or 10000.";
}

// Not yaml-cpp's emitter, which replaces bytes that are not UTF-8 and so would change such a path.
std::string quoted_text(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    const bool ends_c1_control = quoted.back() == '\xc2' && code >= 0x80 && code < 0xa0;
    if (ends_c1_control) quoted.pop_back();
    if (code < ' ' || code == 0x7f || ends_c1_control) {
      quoted += fmt::format("\\x{:02x}", code);
      continue;
    }
    if (letter == '"' || letter == '\\') quoted += '\\';
    quoted += letter;
  }
  return quoted + '"';
}

// A path that exists as it is written needs no variable.
bool read_path(const Node& node, fs::path& field) {
  if (node.text.find('\0') != std::string::npos) return false;
  const ExpandedPath expanded = expand_path(node.text);
  field = expanded.path;
  std::error_code error;
  return !field.empty() && (expanded.unset_variable.empty() || fs::exists(field, error));
}

std::string variable_hint(const Node& node) {
  const std::string name = expand_path(node.text).unset_variable;
  if (name.empty()) return "";
  return fmt::format(" The environment variable {} is not set. Set it, or write $$ for a $.", name);
}

}  // namespace

Value boolean(bool& field) {
  return {.allowed = "true or false",
          .read =
              [&field](const Node& node) {
                const std::string word = lower_case(trim(node.text));
                field = word == "true" || word == "yes" || word == "on";
                return field || word == "false" || word == "no" || word == "off";
              },
          .write = [&field] { return fmt::format("{}", field); }};
}

Value integer(int64_t& field, int64_t low, int64_t high) {
  return {.allowed = fmt::format("a whole number from {} to {}", low, high),
          .read =
              [&field, low, high](const Node& node) {
                const std::optional<int64_t> value = parse_integer(node);
                if (!value || *value < low || *value > high) return false;
                field = *value;
                return true;
              },
          .write = [&field] { return std::to_string(field); },
          .hint = comma_hint};
}

Value number(double& field, Range range) {
  return {.allowed = "a number, " + describe(range),
          .read =
              [&field, range](const Node& node) {
                const std::optional<double> value = parse_number(node, range);
                field = value.value_or(field);
                return value.has_value();
              },
          .write = [&field] { return number_text(field); },
          .hint = comma_hint};
}

Value image_extent(ImageSize& field, int64_t high) {
  return {.allowed = fmt::format("a whole number from 1 to {}, or [height, width]", high),
          .read =
              [&field, high](const Node& node) {
                const bool is_pair = node.kind == Node::Kind::kList && node.children.size() == 2;
                return integer(field.height, 1, high).read(is_pair ? node.children[0] : node) &&
                       integer(field.width, 1, high).read(is_pair ? node.children[1] : node);
              },
          .write = [&field] { return size_text(field); },
          .hint = comma_hint};
}

Value per_channel(std::array<double, 3>& field, Range range) {
  range.takes_fractions = true;
  return {.allowed = "a number for each channel, or one for all, each " + describe(range),
          .read =
              [&field, range](const Node& node) {
                std::vector<double> values = parse_numbers(node, range);
                if (values.size() == 1) values = {values[0], values[0], values[0]};
                if (values.size() != field.size()) return false;
                std::ranges::copy(values, field.begin());
                return true;
              },
          .write = [&field] { return list_text(field); },
          .hint =
              [](const Node& node) {
                const std::vector<double> values = parse_numbers(node, {.high = UINT8_MAX});
                const bool are_levels = values.size() % 2 == 1 && std::ranges::max(values) > 1;
                return are_levels ? " Divide levels of 0 to 255 by 255, as in 127.5/255."
                                  : comma_hint(node);
              }};
}

Value interval(std::array<double, 2>& field, Range range) {
  return {.allowed = "[least, most], each " + describe(range),
          .read =
              [&field, range](const Node& node) {
                const std::vector<double> values = parse_numbers(node, range);
                if (values.size() != field.size() || values[0] > values[1]) return false;
                std::ranges::copy(values, field.begin());
                return true;
              },
          .write = [&field] { return list_text(field); },
          .hint = comma_hint};
}

Value increasing(std::vector<double>& field, Range range) {
  return {.allowed = "a list of increasing numbers, each " + describe(range),
          .read =
              [&field, range](const Node& node) {
                field = parse_numbers(node, range);
                return !field.empty() &&
                       std::ranges::adjacent_find(field, std::greater_equal()) == field.end();
              },
          .write = [&field] { return list_text(field); }};
}

Value numbers(std::vector<double>& field, Range range) {
  return {.allowed = "a list of numbers, each " + describe(range),
          .read =
              [&field, range](const Node& node) {
                field = parse_numbers(node, range);
                return node.kind == Node::Kind::kList && !field.empty();
              },
          .write = [&field] { return list_text(field); }};
}

Value texts(std::vector<std::string>& field) {
  return {.allowed = "a text, or a list of them",
          .read =
              [&field](const Node& node) {
                field.clear();
                const bool list = node.kind == Node::Kind::kList;
                for (const Node& item : list ? std::span(node.children) : std::span(&node, 1)) {
                  if (item.text.empty() || item.text.find('\0') != std::string::npos) return false;
                  field.push_back(item.text);
                }
                return !field.empty();
              },
          .write =
              [&field] {
                std::vector<std::string> items(field.size());
                std::ranges::transform(field, items.begin(), quoted_text);
                return fmt::format("[{}]", fmt::join(items, ", "));
              }};
}

Value optional_texts(std::vector<std::string>& field) {
  Value value = texts(field);
  return {.allowed = "a text, a list of them, or null",
          .read =
              [&field, value](const Node& node) {
                field.clear();
                return node.kind == Node::Kind::kNull || value.read(node);
              },
          .write = [&field, value] { return field.empty() ? "null" : value.write(); }};
}

Value optional_text(std::string& field) {
  return {.allowed = "a text, or null",
          .read =
              [&field](const Node& node) {
                std::vector<std::string> all;
                if (!optional_texts(all).read(node) || all.size() > 1) return false;
                field = all.empty() ? "" : all.front();
                return true;
              },
          .write =
              [&field] {
                std::vector<std::string> all = {field};
                const std::string list = texts(all).write();
                return field.empty() ? "null" : list.substr(1, list.size() - 2);
              }};
}

Value path(fs::path& field) {
  return {.allowed = "a path",
          .read = [&field](const Node& node) { return read_path(node, field); },
          .write = [&field] { return quoted_text(escape_path(field)); },
          .hint = variable_hint};
}

Value optional_path(fs::path& field) {
  return {.allowed = "a path, or null",
          .read =
              [&field](const Node& node) {
                field.clear();
                return node.kind == Node::Kind::kNull || read_path(node, field);
              },
          .write = [&field] { return field.empty() ? "null" : path(field).write(); },
          .hint = variable_hint};
}

Value one_of(const std::vector<std::string>& names, const std::function<void(size_t)>& choose,
             std::function<std::string()> chosen) {
  return {.allowed = fmt::format("one of: {}", fmt::join(names, ", ")),
          .read =
              [names, choose](const Node& node) {
                const auto name = std::ranges::find(names, lower_case(trim(node.text)), lower_case);
                if (name != names.end()) choose(name - names.begin());
                return name != names.end();
              },
          .write = std::move(chosen),
          .hint = [names](const Node& node) { return suggestion(node.text, names); }};
}

Value one_of(std::string& field, const std::vector<std::string>& names) {
  return one_of(
      names, [&field, names](size_t index) { field = names[index]; }, [&field] { return field; });
}

}  // namespace qat::schema
