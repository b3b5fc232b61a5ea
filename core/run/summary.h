#pragma once

#include <filesystem>

#include "core/log/verdict.h"
#include "core/recipe/recipe.h"
#include "core/run/storage/checkpoint.h"

namespace qat {

Diagnosis diagnose_run(const Recipe& recipe, const Progress& progress);

// Of the model that the run has last handed over: int8, or else float.
Score handed_score(const Progress& progress);

RunVerdict judge_run(const Recipe& recipe, const Progress& progress, const ClassNames& classes);

// The lines that close a complete run in `folder`.
std::vector<std::string> summary_of(const Recipe& recipe, const Progress& progress,
                                    const ModelCard& card, const std::filesystem::path& folder);

// One line on where a run's time went, the largest part first.
std::string account_of(const std::map<std::string_view, double>& seconds_by_activity);

}  // namespace qat
