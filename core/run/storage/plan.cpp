#include "core/run/storage/plan.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <span>

#include "core/base/error.h"
#include "core/recipe/default_training.h"
#include "core/recipe/defaults.h"
#include "core/recipe/recipe_file.h"
#include "core/run/inputs/weights_defaults.h"
#include "core/run/storage/run_folder.h"

namespace qat {
namespace {

constexpr size_t kChangesShown = 5;
// All were off in the plans that do not say which keys were given.
constexpr std::array kKeysWithNewDefaults = {
    "data.exif_rotation", "quantization.equalize", "quantization.balance_rounding",
    "quantization.compensate_rounding", "quantization.correct_biases"};

bool is_of_phases(const std::string& key) { return key.starts_with("phases."); }

// Also if `facts` lack it.
bool agree_with(const std::vector<Fact>& facts, const Fact& wanted) {
  const auto found = std::ranges::find(facts, wanted.name, &Fact::name);
  return found == facts.end() || found->value == wanted.value;
}

// Then the phases differ, if at all, only in what the user has left to the defaults.
bool asks_for_same_phases(const Recipe& given, const std::vector<Fact>& saved, const Plan& plan) {
  if (!plan.given_keys) return false;
  const auto of_phases = [](std::set<std::string> keys) {
    // The bare key tells a list of the user's from the default training.
    std::erase_if(keys,
                  [](const std::string& key) { return key != "phases" && !is_of_phases(key); });
    return keys;
  };
  const std::set<std::string> keys = of_phases(keys_given_in(given));
  return keys == of_phases(*plan.given_keys) &&
         std::ranges::all_of(result_facts(given), [&](const Fact& now) {
           return !keys.contains(now.name) || agree_with(saved, now);
         });
}

// Without what `phases` add to the length of `planned`.
std::vector<Phase> no_longer_than(std::vector<Phase> phases, const std::vector<Phase>& planned) {
  phases.resize(std::min(phases.size(), planned.size()));
  for (size_t index = 0; index < phases.size(); ++index) {
    for (const auto length : {&Phase::epochs, &Phase::steps}) {
      const int64_t before = planned[index].*length;
      if (before > 0) phases[index].*length = std::min(phases[index].*length, before);
    }
  }
  return phases;
}

}  // namespace

// A plan that does not say had every key in its recipe, set or not.
bool Plan::was_given(const std::string& key) const {
  if (given_keys) return given_keys->contains(key);
  return std::ranges::count(kKeysWithNewDefaults, key) == 0 &&
         std::ranges::count(kKeysFromWeights, key) == 0;
}

std::set<std::string> keys_given_in(const Recipe& recipe) {
  std::set<std::string> keys;
  for (const auto& [key, origin] : recipe.origins) {
    if (origin != kDefaultTrainingOrigin) keys.insert(key);
  }
  return keys;
}

Recipe follow_plan(Recipe given, const Recipe& as_new, const Plan& plan) {
  const std::string source = given.output / kCheckpointFile;
  // Parsing the old recipe again gives it the defaults of any keys that are newer than it.
  Recipe planned = parse_recipe(plan.recipe, source);
  // It began without the passes that it does not name.
  for (const char* key : kKeysWithNewDefaults) {
    if (std::string_view(key).starts_with("quantization."))
      set_default(planned, key, "false", source);
  }
  const std::vector<Fact> before = result_facts(planned);
  if (asks_for_same_phases(given, before, plan)) given.phases = planned.phases;
  const std::set<std::string> given_now = keys_given_in(given);
  const std::vector<Fact> plain = result_facts(given);
  const std::vector<Fact> fresh = result_facts(as_new);
  for (const Fact& saved : before) {
    const std::string& key = saved.name;
    if (key.find('.') == key.npos || is_of_phases(key) || given_now.contains(key)) continue;
    if (agree_with(plain, saved) || (plan.was_given(key) && !agree_with(fresh, saved))) continue;
    given.origins.erase(key);
    set_default(given, key, saved.value, source);
  }
  Recipe shortened = given;
  shortened.phases = no_longer_than(given.phases, planned.phases);
  require_unchanged(before, result_facts(shortened), given.output);
  return given;
}

std::vector<Fact> result_facts(const Recipe& recipe,
                               const std::map<std::string, std::string>& digests) {
  std::vector<Fact> facts;
  for (const RecipeSetting& setting : settings_of(recipe)) {
    if (setting.shapes_result) facts.push_back({setting.key, setting.value});
  }
  for (const auto& [name, digest] : digests) facts.push_back({name, digest});
  return facts;
}

void refuse_as_another_run(const std::filesystem::path& folder, const std::string& changes) {
  throw InputError(
      "{}: holds another run: {}. Undo the change to resume it, or choose another --output",
      folder.string(), changes);
}

void require_unchanged(const std::vector<Fact>& before, const std::vector<Fact>& now,
                       const std::filesystem::path& folder) {
  std::map<std::string, std::array<std::string, 2>> values;
  for (const Fact& fact : before) values[fact.name][0] = fact.value;
  for (const Fact& fact : now) values[fact.name][1] = fact.value;
  std::vector<std::string> changes;
  for (const auto& [name, pair] : values) {
    const auto shown = [](const std::string& value) { return value.empty() ? "not set" : value; };
    if (pair[0] == pair[1]) continue;
    changes.push_back(fmt::format("{} was {} and is now {}", name, shown(pair[0]), shown(pair[1])));
  }
  if (changes.empty()) return;
  const auto first = std::span(changes).first(std::min(changes.size(), kChangesShown));
  refuse_as_another_run(folder, fmt::format("{}{}", fmt::join(first, "; "),
                                            changes.size() > kChangesShown ? "; and more" : ""));
}

}  // namespace qat
