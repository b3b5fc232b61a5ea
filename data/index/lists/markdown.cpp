#include "data/index/lists/markdown.h"

#include <string_view>
#include <utility>

#include "core/base/text.h"
#include "data/index/lists/text_file.h"

namespace qat {
namespace {

constexpr std::string_view kFence = "```";

bool is_rule(std::string_view line) {
  return line.find_first_not_of("-=:| ") == std::string_view::npos &&
         (line.find("---") != std::string_view::npos || line.starts_with("===") ||
          line.find("-|") != std::string_view::npos);
}

}  // namespace

std::string without_fence(std::string text) {
  const std::string_view inner = trim(text);
  if (!inner.starts_with(kFence) || !inner.ends_with("\n```")) return text;
  text.resize(text.rfind(kFence));
  const size_t opening = text.find(kFence);
  return text.erase(opening, text.find('\n', opening) - opening);
}

std::string without_markdown(std::string text) {
  const LineCursor above(text);
  LineCursor rule = above;
  rule.next();
  const std::string_view dashes = trim(rule.line());
  if (!is_rule(dashes)) return text;
  const bool is_table = dashes.find('|') != std::string_view::npos;
  const bool has_columns = dashes.find('|', 1) < dashes.size() - 1;
  std::string plain;
  int64_t number = 1;
  for (LineCursor at(text); !at.at_end(); at.next()) {
    if (at.number() == rule.number() || (at.number() == above.number() && !has_columns)) continue;
    std::string_view line = trim(at.line());
    if (is_table && line.starts_with('|')) line.remove_prefix(1);
    plain.append(at.number() - std::exchange(number, at.number()), '\n').append(line);
  }
  return plain;
}

}  // namespace qat
