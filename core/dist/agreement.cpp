#include "core/dist/agreement.h"

#include <fmt/format.h>

#include <algorithm>
#include <iomanip>
#include <map>
#include <sstream>

#include "core/launch/rank_names.h"

namespace qat {
namespace {

constexpr size_t kMostFacts = 8;
constexpr size_t kMostValues = 4;
constexpr size_t kLongestValue = 80;

using Values = std::vector<std::optional<std::string>>;  // By rank.

struct Camp {
  std::optional<std::string> value;
  std::vector<int> ranks;
};

std::vector<Camp> camps_of(const Values& values) {
  std::vector<Camp> camps;
  for (size_t rank = 0; rank < values.size(); ++rank) {
    auto camp = std::ranges::find(camps, values[rank], &Camp::value);
    if (camp == camps.end()) camp = camps.insert(camp, Camp{.value = values[rank]});
    camp->ranks.push_back(static_cast<int>(rank));
  }
  return camps;
}

// How much of their start to leave out, so that long values show the place where they differ.
size_t skippable_prefix(const std::vector<Camp>& camps) {
  const std::string first = camps[0].value.value_or("");
  const std::string second = camps[1].value.value_or("");
  const auto common = static_cast<size_t>(std::ranges::mismatch(first, second).in1 - first.begin());
  return common < kLongestValue ? 0 : common - kLongestValue / 2;
}

std::string show(const std::optional<std::string>& value, size_t skip) {
  if (!value) return "missing";
  if (value->empty()) return "empty";
  if (value->size() <= kLongestValue) return *value;
  const size_t start = std::min(skip, value->size());
  return fmt::format("{}{}{}", start > 0 ? "..." : "", value->substr(start, kLongestValue),
                     start + kLongestValue < value->size() ? "..." : "");
}

std::string describe(const std::string& name, const std::vector<Camp>& camps) {
  const size_t skip = skippable_prefix(camps);
  std::string text = name;
  for (size_t i = 0; i < std::min(camps.size(), kMostValues); ++i) {
    const char* const joint = i == 0 ? " is" : i == 1 ? ", but" : ", and";
    text +=
        fmt::format("{} {} on {}", joint, show(camps[i].value, skip), name_ranks(camps[i].ranks));
  }
  if (camps.size() > kMostValues) text += ", and so on";
  return text;
}

}  // namespace

std::optional<std::string> find_disagreement(Group& group, const std::vector<Fact>& facts) {
  std::ostringstream own;
  for (const Fact& fact : facts) own << std::quoted(fact.name) << std::quoted(fact.value);
  const std::vector<std::string> gathered = group.all_gather(own.str());

  std::vector<std::string> names;
  std::map<std::string, Values> values;
  for (size_t rank = 0; rank < gathered.size(); ++rank) {
    std::istringstream theirs(gathered[rank]);
    for (Fact fact; theirs >> std::quoted(fact.name) >> std::quoted(fact.value);) {
      const auto [entry, is_new] = values.try_emplace(fact.name, gathered.size());
      if (is_new) names.push_back(fact.name);
      entry->second[rank] = fact.value;
    }
  }

  std::string text;
  size_t differing = 0;
  for (const std::string& name : names) {
    const std::vector<Camp> camps = camps_of(values[name]);
    if (camps.size() == 1) continue;
    if (++differing <= kMostFacts) text += (text.empty() ? "" : "; ") + describe(name, camps);
  }
  if (differing == 0) return std::nullopt;
  if (differing > kMostFacts) text += fmt::format("; and {} more", differing - kMostFacts);
  return text;
}

}  // namespace qat
