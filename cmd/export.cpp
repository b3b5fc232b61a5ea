#include "cmd/commands.h"
#include "core/backends/backend.h"
#include "core/log/console.h"
#include "core/run/storage/checkpoint.h"
#include "core/run/storage/run_folder.h"

namespace qat {

int run_export(const ExportArguments& arguments) {
  const Checkpoint checkpoint = read_checkpoint(arguments.checkpoint);
  ModelCard card = checkpoint.plan.card;
  if (!arguments.input.empty())
    card.input = arguments.input == "uint8" ? InputType::kUint8 : InputType::kFloat;
  const Model model = deployed_model(checkpoint, arguments.checkpoint);

  const bool quantized = checkpoint.progress.calibrated;
  const OutputFiles files = quantized
                                ? int8_outputs(card, model, checkpoint.progress.pins,
                                               to_integer_model(model), checkpoint.progress.steps)
                                : float_outputs(card, model, checkpoint.progress.steps);
  const RunFolder folder(arguments.output);
  folder.claim_for_export(checkpoint.run_id, files);
  folder.write(files);

  Console console(true);
  const auto path_of = [&](const char* name) { return (folder.path() / name).string(); };
  console.say(quantized
                  ? fmt::format("wrote {} and {}", path_of(backend_of(card.target).model_file()),
                                path_of(kInt8File))
                  : fmt::format("wrote {}. There is no int8 model, since QAT had not begun",
                                path_of(kFloatFile)));
  return 0;
}

}  // namespace qat
