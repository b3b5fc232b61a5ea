#include "cmd/commands.h"
#include "core/base/error.h"
#include "core/formats/model_files.h"
#include "core/report/console.h"
#include "core/train/checkpoint.h"
#include "core/train/deployed_model.h"
#include "core/train/run_folder.h"

namespace qat {
namespace {

// Its own run's folder may take a checkpoint's model. Another run's must keep what it has.
void require_no_other_run(const ExportArguments& arguments) {
  namespace fs = std::filesystem;
  if (fs::exists(arguments.output / kCheckpointFile) &&
      !fs::equivalent(arguments.output, fs::absolute(arguments.checkpoint).parent_path())) {
    throw InputError("{}: holds another run, whose models would be lost. Choose another --output",
                     arguments.output.string());
  }
}

}  // namespace

int run_export(const ExportArguments& arguments) {
  const std::string source = arguments.checkpoint.string();
  const Checkpoint checkpoint = read_checkpoint(arguments.checkpoint);
  const Model model = make_model(checkpoint.card, at::kCPU);
  restore_deployed(model.state(), checkpoint.tensors, source);

  require_no_other_run(arguments);
  const RunFolder folder(arguments.output);
  Console console(true);
  if (checkpoint.progress.calibrated) {
    write_int8_models(folder.path(), checkpoint.card, to_integer_model(model));
    console.say(fmt::format("wrote {} and {}", (folder.path() / kOnnxFile).string(),
                            (folder.path() / kInt8File).string()));
  } else {
    write_float_model(folder.path(), checkpoint.card, model, checkpoint.progress.steps);
    console.say(fmt::format("wrote {}. There is no int8 model, since QAT had not begun",
                            (folder.path() / kFloatFile).string()));
  }
  return 0;
}

}  // namespace qat
