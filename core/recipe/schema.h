#pragma once

// Every key of a recipe, declared once. Reading, writing, comparing and the reference derive from
// it.

#include <string>
#include <string_view>
#include <vector>

#include "core/recipe/recipe.h"
#include "core/recipe/value.h"

namespace qat::schema {

inline constexpr std::string_view kPhasesKey = "phases";
inline constexpr std::string_view kOptimizerKey = "optimizer";
inline constexpr std::string_view kScheduleKey = "schedule";

inline constexpr double kFloatLr = 0.01;
inline constexpr double kQuantizedLr = 1e-4;
inline constexpr double kExponentialGamma = 0.98;

// A key bound to its field. The field's initial value is the default.
struct Key {
  std::string_view name;
  Value value;
  std::string_view help;
  std::string default_note;  // Where the default is no constant.
  bool required = false;
  bool shapes_result = true;
  // The optimizers or schedules that have this key; empty if all do.
  std::vector<std::string_view> only_for;
  bool in_use = true;  // Whether it had any effect when it was bound.
};

using Keys = std::vector<Key>;

struct Section {
  std::string_view name;
  Keys keys;
};

std::vector<Section> sections_of(Recipe& recipe);
Keys top_level_keys(Recipe& recipe);

// Apart from `optimizer` and `schedule`.
Keys phase_keys(Phase& phase);

// The first key of each is `name`, which decides which of the others are in use.
Keys optimizer_keys(OptimizerOptions& optimizer);
Keys schedule_keys(ScheduleOptions& schedule);

// Spells out `optimizer: adam` as `optimizer: {name: adam}`. Leaves all but scalars as they are.
Node as_named_map(const Node& node);

// The key that cannot be set beside `name`, as `steps` beside `epochs`. Empty if there is none.
std::string_view rival_of(std::string_view name);

// "data.root", or just `name` at the top level.
std::string dotted(std::string_view prefix, std::string_view name);

}  // namespace qat::schema
