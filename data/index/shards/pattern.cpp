#include "data/index/shards/pattern.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <ranges>

#include "core/base/error.h"

namespace qat {
namespace fs = std::filesystem;
namespace {

constexpr int64_t kMostShards = 100'000;

// -1 unless all of `text` is digits.
int64_t counter_in(std::string_view text) {
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? int64_t{number} : -1;
}

[[noreturn]] void reject_pattern(const fs::path& pattern) {
  throw InputError(
      "{}: cannot tell which shards this names. Count them upwards, as in a-{{000..146}}.tar, or "
      "list them, as in {{a,b}}.tar",
      pattern.string());
}

void require_few(int64_t shards, const fs::path& pattern) {
  if (shards <= kMostShards) return;
  throw InputError("{}: this names over {} shards, which is the limit. Check its numbers",
                   pattern.string(), kMostShards);
}

std::vector<std::string> choices_in(std::string_view braces, const fs::path& pattern) {
  std::vector<std::string> choices;
  const size_t dots = braces.find("..");
  if (dots == std::string_view::npos) {
    for (const auto choice : std::views::split(braces, ',')) {
      choices.emplace_back(choice.begin(), choice.end());
    }
    if (choices.empty()) reject_pattern(pattern);
    return choices;
  }
  const int64_t first = counter_in(braces.substr(0, dots));
  const int64_t last = counter_in(braces.substr(dots + 2));
  if (first < 0 || last < first) reject_pattern(pattern);
  require_few(last - first + 1, pattern);
  const size_t digits = braces.starts_with('0') ? dots : 1;
  for (int64_t number = first; number <= last; ++number) {
    choices.push_back(fmt::format("{:0{}}", number, digits));
  }
  return choices;
}

}  // namespace

bool names_shards(const fs::path& path) {
  constexpr auto kEndings = std::to_array<std::string_view>(
      {".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst"});
  return std::ranges::any_of(
      kEndings, [&](std::string_view ending) { return path.native().ends_with(ending); });
}

ShardList expand_shards(const fs::path& pattern) {
  std::error_code ignored;
  if (fs::exists(pattern, ignored)) return {pattern.parent_path(), {pattern.filename()}};
  ShardList list = {pattern.parent_path(), {""}};
  while (list.folder.has_relative_path() && !fs::is_directory(list.folder, ignored)) {
    list.folder = list.folder.parent_path();
  }
  const std::string relative = pattern.lexically_relative(list.folder);
  // A wildcard would pass over a missing shard.
  if (relative.find_first_of("*?") != std::string::npos) reject_pattern(pattern);
  std::string_view rest = relative;
  for (size_t open = rest.find('{'); open != std::string_view::npos; open = rest.find('{')) {
    const size_t close = rest.find_first_of("{}", open + 1);
    if (close == std::string_view::npos || rest[close] == '{') reject_pattern(pattern);
    const auto choices = choices_in(rest.substr(open + 1, close - open - 1), pattern);
    require_few(std::ssize(list.names) * std::ssize(choices), pattern);
    std::vector<std::string> longer;
    for (const std::string& start : list.names) {
      for (const std::string& choice : choices) {
        longer.push_back(fmt::format("{}{}{}", start, rest.substr(0, open), choice));
      }
    }
    list.names = std::move(longer);
    rest.remove_prefix(close + 1);
  }
  for (std::string& name : list.names) name += rest;
  return list;
}

}  // namespace qat
