#include "data/index/class_list.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <set>

#include "core/base/error.h"
#include "data/index/class_readings.h"
#include "data/index/spelling.h"

namespace qat {
namespace {

constexpr size_t kWordNetIdLength = 9;

int64_t known_labels(const Reading& reading, const LabelsInUse& in_use) {
  // Numbers from 0 find their classes by position, which may then have better names.
  if (in_use.are_numbers && !reading.empty() && reading.front().name == "0") return 0;
  std::set<std::string> names;
  for (const ListedClass& listed : reading) names.insert(caseless_spelling(listed.name));
  return std::ranges::count_if(in_use.texts, [&](const std::string& text) {
    return names.contains(in_use.are_numbers ? std::to_string(class_number(text))
                                             : caseless_spelling(class_name_in(text)));
  });
}

// The first of those that know the most labels.
size_t choose_reading(const std::vector<Reading>& readings, const LabelsInUse& in_use) {
  if (in_use.are_numbers && std::ranges::count(in_use.texts, 0, class_number) > 0) return 0;
  const auto known = [&](const Reading& reading) { return known_labels(reading, in_use); };
  return std::ranges::max_element(readings, {}, known) - readings.begin();
}

// Labels that are whole lines show that the numbers belong to the names.
void require_one_order(const std::filesystem::path& path, const Reading& lines,
                       const std::function<LabelsInUse()>& in_use) {
  if (!has_shuffled_numbers(lines)) return;
  if (in_use && known_labels(lines, in_use()) > 0) return;
  throw InputError(
      "{}: its lines and their numbers give the classes different orders. Sort the lines by "
      "number, or list the classes in the model's order as JSON: [\"cat\", \"dog\"]",
      path.string());
}

}  // namespace

ClassNames read_class_list(const std::filesystem::path& path, CaseVariants case_variants,
                           const std::function<LabelsInUse()>& in_use) {
  const std::vector<Reading> readings = readings_of(path);
  if (std::ssize(readings.front()) > kMaxClasses) {
    throw InputError("{}: it is past the limit of {} classes. Check that it is the right file",
                     path.string(), kMaxClasses);
  }
  require_one_order(path, readings.front(), in_use);
  const auto spelling = case_variants == CaseVariants::kKeep ? plain_spelling : caseless_spelling;
  ClassNames names;
  std::map<std::string, const ListedClass*> firsts;
  for (const ListedClass& listed :
       readings[readings.size() > 1 && in_use ? choose_reading(readings, in_use()) : 0]) {
    const auto origin = [&] {
      return listed.line > 0 ? fmt::format("{}:{}", path.string(), listed.line) : path.string();
    };
    if (!is_utf8(listed.name)) {
      throw InputError(
          "{}: model files need class names in UTF-8, and '{}' is not. Save the list as UTF-8",
          origin(), listed.name);
    }
    const auto [first, is_new] = firsts.emplace(spelling(listed.name), &listed);
    if (const auto& [name, line] = *first->second; !is_new) {
      const bool differ = plain_spelling(name) != plain_spelling(listed.name);
      throw InputError("{}: '{}' is {} too{}. Give each class its own name{}", origin(),
                       listed.name,
                       line > 0 ? fmt::format("on line {}", line) : "another class there",
                       differ ? fmt::format(", as '{}'", name) : "",
                       differ ? ", or set data.case_variants: keep" : "");
    }
    names.push_back(listed.name);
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
