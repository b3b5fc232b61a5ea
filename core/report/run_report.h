#pragma once

#include <filesystem>
#include <functional>

#include "core/log/console.h"
#include "core/recipe/recipe.h"
#include "core/run/evaluation/answers.h"
#include "core/run/machine.h"
#include "core/run/storage/checkpoint.h"
#include "core/run/storage/run_folder.h"
#include "data/index/image_folder.h"

namespace qat {

struct ReportOptions {
  int64_t images = 0;  // 0: as in the run's recipe, or else the default.
  const Machine& machine;
  // Gives the validation images. It is called only if there is an int8 model.
  std::function<ImageFolder(const Checkpoint&, const Recipe&)> index_images;
  KnownLogits known;  // What validation has already found for the run's files.
};

// Whether the run in `folder` has a report that is no older than its checkpoint.
bool has_current_report(const std::filesystem::path& folder);

// Writes the report of `run`, as of its checkpoint. Throws InputError for a file that
// is missing, damaged or not ours to replace, and Stopped on a stop signal.
void write_report(const RunFolder& run, const ReportOptions& options, Console& console);

}  // namespace qat
