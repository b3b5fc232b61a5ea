#pragma once

#include <optional>
#include <set>
#include <string>

#include "core/dist/agreement.h"
#include "core/io/model_card.h"
#include "core/recipe/recipe.h"

namespace qat {

// What a run set out to do. Its checkpoints hold it, and on a resume it is the authority, so a
// default that has changed since neither blocks the run nor changes it.
struct Plan {
  std::string recipe;  // As YAML, with every default filled in.
  ModelCard card;      // The graph, the placement, the classes and the preprocessing.
  // The recipe's keys that the user set. Not every checkpoint says.
  std::optional<std::set<std::string>> given_keys;
  std::string
      default_training;  // As YAML, if the recipe was laid over one and the checkpoint says.

  [[nodiscard]] bool was_given(const std::string& key) const;
};

// Those that the user set, and not the default training.
std::set<std::string> keys_given_in(const Recipe& recipe);

// `given`, with the plan's value for each key that the user has left open then and now. `as_new` is
// what a new run would get. Throws InputError, naming what differs, if it is another run. One
// with longer or further phases is not.
Recipe follow_plan(Recipe given, const Recipe& as_new, const Plan& plan);

// The settings that decide a run's result, and then `digests`.
std::vector<Fact> result_facts(const Recipe& recipe,
                               const std::map<std::string, std::string>& digests = {});

// Throws InputError: `folder` holds another run, which differs in these `changes`.
[[noreturn]] void refuse_as_another_run(const std::filesystem::path& folder,
                                        const std::string& changes);
// Does so, unless the facts are the same.
void require_unchanged(const std::vector<Fact>& before, const std::vector<Fact>& now,
                       const std::filesystem::path& folder);

}  // namespace qat
