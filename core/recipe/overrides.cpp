#include "core/recipe/overrides.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/recipe/schema.h"

namespace qat::schema {
namespace {

// By index, or a phase by its kind.
Node& item_of(Node& list, std::string_view name, const std::string& origin) {
  std::vector<std::string> choices;
  for (Node& item : list.children) {
    const std::string index = std::to_string(choices.size());
    const Node* kind = item.find("kind");
    if (name == index || (kind != nullptr && lower_case(kind->text) == name)) {
      return item;
    }
    choices.push_back(kind == nullptr ? index : fmt::format("{} or {}", index, kind->text));
  }
  throw InputError("{}: {} has no item '{}'. Use one of [{}], or set the whole list", origin,
                   list.key, name, fmt::join(choices, ", "));
}

Node& entry_of(Node& map, std::string_view name, const std::string& origin) {
  map.kind = Node::Kind::kMap;
  if (const std::string_view rival = rival_of(name); !rival.empty()) {
    std::erase_if(map.children, [&](const Node& entry) { return entry.key == rival; });
  }
  const auto entry = std::ranges::find(map.children, name, &Node::key);
  if (entry != map.children.end()) return *entry;
  return map.children.emplace_back(Node{.key = std::string(name), .origin = origin});
}

Node& child_of(Node& parent, std::string_view name, const std::string& origin) {
  if (parent.kind == Node::Kind::kList) return item_of(parent, name, origin);
  if (parent.key == kOptimizerKey || parent.key == kScheduleKey) parent = as_named_map(parent);
  if (parent.kind == Node::Kind::kScalar) {
    throw InputError("{}: {} is the single value {} ({}), so it has no key '{}'", origin,
                     parent.key, parent.describe(), parent.origin, name);
  }
  return entry_of(parent, name, origin);
}

}  // namespace

std::string key_of(std::string_view assignment) {
  return lower_case(trim(assignment.substr(0, assignment.find('='))));
}

void apply_override(Node& root, const std::string& assignment) {
  const std::string origin = "--set " + assignment;
  const std::string_view text = assignment;
  const size_t equals = text.find('=');
  const std::string key = key_of(text);
  const std::vector<std::string_view> path = split(key, '.');
  if (equals == std::string_view::npos || path.size() > kMaxNesting ||
      std::ranges::any_of(path, &std::string_view::empty)) {
    throw InputError("{}: it must be KEY=VALUE, as in --set data.batch_size=64", origin);
  }
  Node value = parse_value(text.substr(equals + 1), origin);
  Node* node = &root;
  for (const std::string_view name : path) node = &child_of(*node, name, origin);
  value.key = node->key;
  *node = std::move(value);
}

}  // namespace qat::schema
