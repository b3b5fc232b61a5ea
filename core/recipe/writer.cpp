#include <fmt/format.h>

#include "core/recipe/nested_values.h"
#include "core/recipe/quantization_keys.h"
#include "core/recipe/recipe_file.h"
#include "core/recipe/schema.h"

namespace qat {
namespace schema {
namespace {

std::string yaml_lines(const Keys& keys, int indent) {
  std::string lines;
  for (const Key& key : keys) {
    if (key.in_use) lines += fmt::format("{:{}}{}: {}\n", "", indent, key.name, key.value.write());
  }
  return lines;
}

// What a phase inherits is left out, since setting it would restart the optimizer or schedule.
std::string phase_yaml(Phase phase) {
  Keys keys = phase_keys(phase);
  if (!phase.starts_schedule) std::erase_if(keys, [](const Key& key) { return key.name == "lr"; });
  std::string lines = yaml_lines(keys, 4).replace(0, 4, "  - ");
  if (phase.starts_optimizer) {
    lines +=
        fmt::format("    {}:\n{}", kOptimizerKey, yaml_lines(optimizer_keys(phase.optimizer), 6));
  }
  if (phase.starts_schedule) {
    lines += fmt::format("    {}:\n{}", kScheduleKey, yaml_lines(schedule_keys(phase.schedule), 6));
  }
  return lines;
}

void add_settings(const Keys& keys, std::string_view prefix, std::vector<RecipeSetting>& settings) {
  for (const Key& key : keys) {
    if (!key.in_use) continue;
    settings.push_back({dotted(prefix, key.name), key.value.write(), key.shapes_result});
  }
}

void add_phase_settings(Phase phase, std::string_view prefix,
                        std::vector<RecipeSetting>& settings) {
  // Starting anew with the same values gives another result than carrying on does.
  const auto add_part = [&](std::string_view name, bool starts, const Keys& keys) {
    settings.push_back({dotted(prefix, name), starts ? "new" : "continued"});
    add_settings(keys, dotted(prefix, name), settings);
  };
  add_settings(phase_keys(phase), prefix, settings);
  add_part(kOptimizerKey, phase.starts_optimizer, optimizer_keys(phase.optimizer));
  add_part(kScheduleKey, phase.starts_schedule, schedule_keys(phase.schedule));
}

}  // namespace
}  // namespace schema

std::string to_yaml(const Recipe& recipe) {
  Recipe bound = recipe;  // Keys bind to fields that they could write to.
  std::string yaml;
  for (const schema::Section& section : schema::sections_of(bound)) {
    yaml += fmt::format("{}:\n{}", section.name, schema::yaml_lines(section.keys, 2));
  }
  yaml += fmt::format("{}:\n", schema::kPhasesKey);
  for (const Phase& phase : recipe.phases) yaml += schema::phase_yaml(phase);
  return yaml + schema::yaml_lines(schema::top_level_keys(bound), 0);
}

std::string to_yaml(const Rule& rule) {
  Rule bound = rule;
  return schema::map_of("", [&] { return schema::rule_keys(bound, ""); }).write();
}

std::vector<RecipeSetting> settings_of(const Recipe& recipe) {
  Recipe bound = recipe;
  std::vector<RecipeSetting> settings;
  for (const schema::Section& section : schema::sections_of(bound)) {
    schema::add_settings(section.keys, section.name, settings);
  }
  for (size_t index = 0; index < recipe.phases.size(); ++index) {
    const std::string prefix = schema::dotted(schema::kPhasesKey, std::to_string(index));
    schema::add_phase_settings(recipe.phases[index], prefix, settings);
  }
  schema::add_settings(schema::top_level_keys(bound), "", settings);
  return settings;
}

}  // namespace qat
