#include "cmd/commands.h"
#include "core/analysis/run_report.h"
#include "core/base/error.h"
#include "core/dist/cores.h"
#include "core/train/data_set.h"

namespace qat {

int run_report(const ReportArguments& arguments) {
  const auto index_images = [&](const ModelCard& card, const Recipe& recipe) {
    if (!arguments.data.empty()) {
      return index_for(card, split_to_evaluate(arguments.data, arguments.labels));
    }
    const Split split = validation_split(recipe.data.root, recipe.data.layout);
    if (!std::filesystem::exists(split.images)) {
      throw InputError("{}: the run's validation images are not here. Give them with --data",
                       split.images.string());
    }
    return index_for(card, split);
  };
  if (!std::filesystem::exists(arguments.folder / kCheckpointFile)) {
    throw InputError("{}: has no {}. Give the folder of a run that has saved one",
                     arguments.folder.string(), kCheckpointFile);
  }
  Console console(true);
  write_report(RunFolder(arguments.folder), {arguments.images, cores_for_rank({}), index_images},
               console);
  return 0;
}

}  // namespace qat
