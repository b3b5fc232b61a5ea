#include "core/recipe/map_reader.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/recipe/key_helpers.h"

namespace qat::schema {
namespace {

// For a key that exists, but in another place.
std::string misplaced_hint(std::string_view name) {
  Recipe recipe;
  Phase phase;
  std::vector<Section> places = sections_of(recipe);
  places.push_back({kAugmentKey, augment_keys(recipe.data.augmentation)});
  places.push_back({"the top level", top_level_keys(recipe)});
  places.push_back({"a phase", phase_keys(phase)});
  places.back().keys.push_back({kOptimizerKey});
  places.back().keys.push_back({kScheduleKey});
  places.push_back({"a phase's optimizer", optimizer_keys(phase.optimizer)});
  places.push_back({"a phase's schedule", schedule_keys(phase.schedule)});
  for (const Section& place : places) {
    if (std::ranges::find(place.keys, name, &Key::name) != place.keys.end()) {
      return fmt::format(" It belongs in {}.", place.name);
    }
  }
  return "";
}

[[noreturn]] void reject_unknown(const Node& entry, const std::string& prefix,
                                 const std::vector<std::string>& known) {
  std::string hint = misplaced_hint(entry.key);
  if (entry.key.find_first_of(":=") != std::string::npos) {
    hint = " Put a colon and a space between a key and its value.";
  }
  if (hint.empty()) hint = suggestion(entry.key, known);
  throw InputError("{}: unknown key '{}', set to {}.{} The keys here are: {}", entry.origin,
                   dotted(prefix, entry.key), entry.describe(), hint, fmt::join(known, ", "));
}

void check_applies(const Node& entry, const std::string& prefix, const Key& key, const Key& name) {
  if (key.only_for.empty() || key.in_use) return;
  throw InputError("{}: {} is {}, but {} has no such key; it is for {}. Remove it, or change {}",
                   entry.origin, dotted(prefix, key.name), entry.describe(), name.value.write(),
                   fmt::join(key.only_for, ", "), dotted(prefix, name.name));
}

void check_rival(const Node& entry, const Node& map, const std::string& prefix) {
  const std::string_view name = rival_of(entry.key);
  if (const Node* rival = name.empty() ? nullptr : map.find(name)) {
    throw InputError("{}: {} is {}, but {} is set too, to {} at {}. Keep only one of them",
                     entry.origin, dotted(prefix, entry.key), entry.describe(), name,
                     rival->describe(), rival->origin);
  }
}

}  // namespace

void read_value(const Node& entry, const std::string& prefix, const Key& key) {
  if (key.value.read(entry)) return;
  throw InputError("{}: {} is {}.{} It must be {}", entry.origin, dotted(prefix, key.name),
                   entry.describe(), key.value.hint ? key.value.hint(entry) : "",
                   key.value.allowed);
}

void read_map(const Node& map, const std::string& prefix, const Keys& keys, Origins& origins,
              const std::vector<std::string_view>& nested) {
  std::vector<std::string> known;
  for (const Key& key : keys) {
    if (key.only_for.empty() || key.in_use) known.emplace_back(key.name);
  }
  known.insert(known.end(), nested.begin(), nested.end());

  // A section whose lines are all commented out is null.
  if (map.kind != Node::Kind::kMap && map.kind != Node::Kind::kNull) {
    throw InputError("{}: {} is {}. It must be a map of 'key: value', with keys from: {}",
                     map.origin, prefix, map.describe(), fmt::join(known, ", "));
  }
  for (const Node& entry : map.children) {
    origins[dotted(prefix, entry.key)] = entry.origin;
    if (std::ranges::find(nested, entry.key) != nested.end()) continue;
    const auto key = std::ranges::find(keys, entry.key, &Key::name);
    if (key == keys.end()) reject_unknown(entry, prefix, known);
    check_applies(entry, prefix, *key, keys.front());
    check_rival(entry, map, prefix);
    read_value(entry, prefix, *key);
  }
  for (const Key& key : keys) {
    if (!key.required || map.find(key.name) != nullptr) continue;
    const std::string_view rival = rival_of(key.name);
    if (!rival.empty() && map.find(rival) != nullptr) continue;
    throw InputError("{}: {} is missing. It must be {}{}", map.origin, dotted(prefix, key.name),
                     key.value.allowed,
                     rival.empty() ? "" : fmt::format(". Or set {}", dotted(prefix, rival)));
  }
}

}  // namespace qat::schema
