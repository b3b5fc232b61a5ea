#include "cmd/commands.h"
#include "core/base/error.h"
#include "core/launch/cores.h"
#include "core/report/page.h"
#include "core/report/run_report.h"
#include "core/report/run_table.h"
#include "core/run/inputs/data_set.h"
#include "data/index/indexing.h"

namespace qat {
namespace {

constexpr const char* kComparisonPage = "comparison.html";
constexpr const char* kComparisonSheet = "comparison.csv";

ImageFolder validation_images(const ReportArguments& arguments, const Checkpoint& checkpoint,
                              const Recipe& recipe, Console& console) {
  const ModelCard& card = checkpoint.plan.card;
  if (!arguments.data.empty()) {
    ImageFolder images =
        index_for(card, split_to_evaluate(arguments.data, arguments.labels, arguments.columns));
    const std::string left_out = account_for_left_out(images, recipe.data.bad_images);
    if (!left_out.empty()) console.say("warning: " + left_out);
    return images;
  }
  const HeldOut held = held_out_of(checkpoint);
  const Split split =
      (held.empty() ? validation_split : training_split)(recipe.data.root, recipe.data.layout);
  if (!is_present(split)) {
    throw InputError("{}: the run's validation images are not here. Give them with --data",
                     split.images.string());
  }
  ImageFolder images = index_for(card, split);
  return held.empty() ? images : hold_out(images, held);
}

int report_one(const ReportArguments& arguments) {
  if (!arguments.output.empty())
    throw InputError("--output is for several runs. One run's report goes into its folder");
  Console console(true);
  const auto index_images = [&](const Checkpoint& checkpoint, const Recipe& recipe) {
    return validation_images(arguments, checkpoint, recipe, console);
  };
  SingleProcess alone;
  const Machine machine = set_up_machine({}, {}, at::kCPU, cores_for_rank({}), alone);
  write_report(RunFolder(arguments.folders.front()), {arguments.images, machine, index_images},
               console);
  return 0;
}

int report_several(const ReportArguments& arguments) {
  if (!arguments.data.empty() || arguments.images > 0) {
    throw InputError(
        "--data and --images are for one run. A comparison takes each run's own scores");
  }
  const std::filesystem::path folder = arguments.output.empty()
                                           ? (arguments.folders.front() / "..").lexically_normal()
                                           : arguments.output;
  const std::filesystem::path page = folder / kComparisonPage;
  const std::filesystem::path sheet = folder / kComparisonSheet;
  for (const auto& [path, is_ours] :
       {std::pair(page, &is_report_page), std::pair(sheet, &is_run_table)}) {
    if (!std::filesystem::exists(path) || is_ours(read_file(path))) continue;
    throw InputError("{}: qat-train did not write this file. Move it, or choose another --output",
                     path.string());
  }
  const RunTable table = compare_runs(arguments.folders);
  fmt::print("{}", to_text(table));
  make_folder(folder);
  write_file_atomically(page, to_page(table));
  write_file_atomically(sheet, to_csv(table));
  Console(true).say(fmt::format("wrote {} and {}", page.string(), sheet.string()));
  return 0;
}

}  // namespace

int run_report(ReportArguments arguments) {
  // So that `report runs/*` works a second time.
  const bool is_several = arguments.folders.size() > 1;
  std::erase_if(arguments.folders, [&](const std::filesystem::path& path) {
    return is_several &&
           (path.filename() == kComparisonPage || path.filename() == kComparisonSheet);
  });
  if (arguments.folders.empty()) throw InputError("give the folder of a run");
  for (const std::filesystem::path& folder : arguments.folders) {
    if (std::filesystem::exists(folder / kCheckpointFile)) continue;
    throw InputError("{}: has no {}. Give the folder of a run that has saved one", folder.string(),
                     kCheckpointFile);
  }
  return is_several ? report_several(arguments) : report_one(arguments);
}

}  // namespace qat
