#include <fmt/ranges.h>

#include "core/recipe/default_training.h"
#include "core/recipe/key_helpers.h"
#include "core/recipe/quantization_keys.h"
#include "core/recipe/recipe_file.h"
#include "core/recipe/schema.h"

namespace qat {
namespace schema {
namespace {

constexpr std::string_view kPhasesIntroduction =
    "`phases` is a list. A phase carries on with the optimizer and the schedule of the one before, "
    "unless it sets its own. `--set` finds a phase by index or by kind, as in `phases.0.lr=0.1` or "
    "`phases.qat.steps=5`. A recipe without `phases`, whose model knows its classes, is laid over "
    "this default training:\n\n"
    "```yaml\n{}```\n\n";

constexpr std::string_view kNamedMapIntroduction =
    "Either a map of these keys or just the name. With `name`, the other keys start from their "
    "defaults; without it, from the values of the phase before.\n\n";

std::string default_of(const Key& key) {
  if (key.required && key.default_note.empty()) return "required";
  return key.default_note.empty() ? fmt::format("`{}`", key.value.write()) : key.default_note;
}

std::string help_of(const Key& key) {
  std::string help(key.help);
  if (!key.only_for.empty())
    help += fmt::format(" Only for `{}`.", fmt::join(key.only_for, "`, `"));
  if (!key.shapes_result) help += " A resume may change it.";
  return help;
}

std::string chapter(std::string_view title, std::string_view introduction, std::string_view prefix,
                    const Keys& keys) {
  std::string text = fmt::format("## {}\n\n{}", title, introduction);
  text += "| Key | Default | Allowed | Meaning |\n|---|---|---|---|\n";
  for (const Key& key : keys) {
    text += fmt::format("| `{}` | {} | {} | {} |\n", dotted(prefix, key.name), default_of(key),
                        key.value.allowed, help_of(key));
  }
  return text;
}

std::string all_chapters() {
  Recipe recipe;
  Phase phase;
  std::vector<std::string> chapters = {chapter("Top level", "", "", top_level_keys(recipe))};
  for (const Section& section : sections_of(recipe)) {
    chapters.push_back(chapter(section.name, "", section.name, section.keys));
  }
  chapters.push_back(
      chapter("Augmentation", "", kAugmentKey, augment_keys(recipe.data.augmentation)));
  Rule rule;
  chapters.push_back(chapter("Weights and activations",
                             "Activations have the same keys but `per_channel`, and also the "
                             "observers `moving_average`, `percentile` and `entropy`.\n\n",
                             "weights", weight_keys(rule.weights)));
  chapters.push_back(chapter("A rule", "", "quantization.rules.N", rule_keys(rule, "")));
  chapters.push_back(chapter("A custom target", "", "quantization.custom",
                             custom_target_keys(recipe.quantization.custom)));
  chapters.push_back(chapter(kPhasesKey, fmt::format(kPhasesIntroduction, quantizing_only()),
                             "phases.N", phase_keys(phase)));
  chapters.push_back(chapter("A phase's optimizer", kNamedMapIntroduction, kOptimizerKey,
                             optimizer_keys(phase.optimizer)));
  chapters.push_back(chapter("A phase's schedule", kNamedMapIntroduction, kScheduleKey,
                             schedule_keys(phase.schedule)));
  return fmt::format("{}", fmt::join(chapters, "\n"));
}

}  // namespace
}  // namespace schema

std::vector<std::string> recipe_keys() {
  Recipe recipe;
  std::vector<schema::Section> sections = schema::sections_of(recipe);
  sections.push_back({"", schema::top_level_keys(recipe)});
  std::vector<std::string> names = {std::string(schema::kPhasesKey)};
  for (const schema::Section& section : sections) {
    for (const schema::Key& key : section.keys)
      names.push_back(schema::dotted(section.name, key.name));
  }
  return names;
}

std::string recipe_reference() { return schema::all_chapters(); }

}  // namespace qat
