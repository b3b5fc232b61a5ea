#include "data/class_list.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "core/base/error.h"
#include "data/listing.h"
#include "data/text_file.h"

namespace qat {
namespace {

constexpr size_t kWordNetIdLength = 9;

ClassNames read_class_lines(const std::filesystem::path& file) {
  ClassNames names;
  std::map<std::string, int64_t> lines;
  for_each_line(file, [&](std::string_view line, int64_t number) {
    names.emplace_back(class_name_in(line));
    const auto [first, is_new] = lines.emplace(names.back(), number);
    if (!is_new) {
      throw InputError("{}:{}: '{}' is on line {} too. Give each class its own name", file.string(),
                       number, names.back(), first->second);
    }
  });
  return names;
}

}  // namespace

ClassNames read_class_list(const std::filesystem::path& path) {
  std::error_code ignored;
  ClassNames names = std::filesystem::is_directory(path, ignored) ? list_folder(path).folders
                                                                  : read_class_lines(path);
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
  if (text.ends_with(".0")) text.remove_suffix(2);
  int64_t number = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() && number >= 0 ? number : -1;
}

std::string first_few(const ClassNames& names) {
  constexpr ptrdiff_t kShown = 5;
  const auto end = names.begin() + std::min(kShown, std::ssize(names));
  return fmt::format("{}{}", fmt::join(names.begin(), end, ", "),
                     end == names.end() ? "" : ", ...");
}

}  // namespace qat
