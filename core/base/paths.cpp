#include "core/base/paths.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <optional>

namespace qat {
namespace {

struct Variable {
  std::string name;
  size_t length;  // Of all that stands for it.
  std::optional<std::string_view> otherwise;
};

size_t name_length(std::string_view text) {
  if (text.empty() || std::isdigit(static_cast<unsigned char>(text[0])) != 0) return 0;
  const auto is_part = [](unsigned char code) { return std::isalnum(code) != 0 || code == '_'; };
  return std::ranges::find_if_not(text, is_part) - text.begin();
}

std::optional<Variable> leading_variable(std::string_view text) {
  if (!text.starts_with('$')) return std::nullopt;
  const size_t start = text.starts_with("${") ? 2 : 1;
  const std::string name(text.substr(start, name_length(text.substr(start))));
  const size_t end = start + name.size();
  if (name.empty()) return std::nullopt;
  if (start == 1) return Variable{name, end};
  if (text.substr(end).starts_with('}')) return Variable{name, end + 1};
  if (!text.substr(end).starts_with(":-")) return std::nullopt;
  const size_t close = text.find_first_of("{}", end);
  if (close == text.npos || text[close] != '}') return std::nullopt;
  return Variable{name, close + 1, text.substr(end + 2, close - end - 2)};
}

// An empty `user` is the current one. The result is empty if there is no such user.
std::string home_folder(const std::string& user) {
  const char* home = std::getenv("HOME");
  if (user.empty() && home != nullptr && *home != '\0') return home;
  const passwd* account = user.empty() ? getpwuid(getuid()) : getpwnam(user.c_str());
  return account == nullptr ? "" : account->pw_dir;
}

// Like a shell, it leaves ~name alone if that is no user.
std::string expand_home(const std::string& text) {
  if (!text.starts_with('~')) return text;
  const size_t slash = std::min(text.find('/'), text.size());
  const std::string home = home_folder(text.substr(1, slash - 1));
  return home.empty() ? text : home + text.substr(slash);
}

std::string expand_variables(std::string_view text, std::string& unset) {
  std::string expanded;
  while (!text.empty()) {
    const std::optional<Variable> variable = leading_variable(text);
    if (!variable) {
      expanded += text.front();
      text.remove_prefix(text.starts_with("$$") ? 2 : 1);
      continue;
    }
    if (const char* value = std::getenv(variable->name.c_str()); value != nullptr && *value != 0) {
      expanded += value;
    } else if (variable->otherwise) {
      expanded += expand_variables(*variable->otherwise, unset);
    } else {
      expanded += text.substr(0, variable->length);
      if (unset.empty()) unset = variable->name;
    }
    text.remove_prefix(variable->length);
  }
  return expanded;
}

}  // namespace

ExpandedPath expand_path(std::string_view text) {
  ExpandedPath result;
  result.path = expand_home(expand_variables(text, result.unset_variable));
  return result;
}

std::string escape_path(const std::filesystem::path& path) {
  std::string text;
  for (const char letter : path.string()) text.append(letter == '$' ? 2 : 1, letter);
  return text;
}

}  // namespace qat
