#include "cmd/commands.h"
#include "core/base/error.h"
#include "core/launch/cores.h"
#include "core/report/run_report.h"
#include "core/run/inputs/data_set.h"
#include "data/index/indexing.h"

namespace qat {

int run_report(const ReportArguments& arguments) {
  Console console(true);
  const auto index_images = [&](const ModelCard& card, const Recipe& recipe) {
    if (!arguments.data.empty()) {
      ImageFolder images =
          index_for(card, split_to_evaluate(arguments.data, arguments.labels, arguments.columns));
      const std::string left_out = account_for_left_out(images, recipe.data.bad_images);
      if (!left_out.empty()) console.say("warning: " + left_out);
      return images;
    }
    const Split split = validation_split(recipe.data.root, recipe.data.layout);
    if (!is_present(split)) {
      throw InputError("{}: the run's validation images are not here. Give them with --data",
                       split.images.string());
    }
    return index_for(card, split);
  };
  if (!std::filesystem::exists(arguments.folder / kCheckpointFile)) {
    throw InputError("{}: has no {}. Give the folder of a run that has saved one",
                     arguments.folder.string(), kCheckpointFile);
  }
  SingleProcess alone;
  const Machine machine = set_up_machine({}, at::kCPU, cores_for_rank({}), alone);
  write_report(RunFolder(arguments.folder), {arguments.images, machine, index_images}, console);
  return 0;
}

}  // namespace qat
