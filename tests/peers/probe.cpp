// Shows the Python tests what happens inside training steps.
//
//   qat-probe RECIPE INPUT OUTPUT_FOLDER RANKS
//
// INPUT is a safetensors file with `images` (uint8, steps x N x H x W x 3), `labels` and `keys`
// (int64, steps x N), and any of the model's state by name. Its metadata is either a model file's,
// which then gives the graph, or has `classes`. QAT calibrates on its first batch unless INPUT has
// scales. Each of the recipe's phases takes its `steps`, with each rank on its slice of N.
//
// Rank R writes R.safetensors: for each step S, `S/loss`, `S/gradient/NAME`, `S/state/NAME` and
// `S/optimizer/NAME`; and for the first, `output/NODE` (NHWC) and `dropout_mask`.

#include <ATen/ops/scalar_tensor.h>

#include "cmd/launch.h"
#include "core/base/error.h"
#include "core/base/files.h"
#include "core/graph/head.h"
#include "core/io/model_files.h"
#include "core/launch/activity.h"
#include "core/ops/product.h"
#include "core/ptq/passes.h"
#include "core/recipe/recipe_file.h"
#include "core/run/inputs/inputs.h"
#include "core/run/machine.h"
#include "core/run/schedule.h"
#include "core/sources/repeated_batch.h"
#include "core/step/stepper.h"

namespace qat {
namespace {

void keep(NamedTensors& results, const std::string& prefix, const NamedTensors& tensors) {
  for (const auto& [name, tensor] : tensors) results[prefix + name] = tensor.clone();
}

void keep_outputs(NamedTensors& results, const Model& model, const Machine& machine,
                  const Normalization& normalization, Mode mode, const StepInput& input) {
  const Workspace workspace(model, machine.type, normalization, Workspace::Use::kInference);
  Network network(model, workspace, *machine.kernels);
  machine.kernels->stage_weights(workspace.view(), mode);
  network.forward(input.images, input.dropout_keys, {.mode = mode, .trains = true});
  const Graph& graph = model.graph();
  for (NodeId id = 0; id < graph.size(); ++id) {
    results["output/" + graph[id].name] = network.output_of(id);
  }
  const NodeId head = head_of(graph);
  results["dropout_mask"] = dropout_mask(input.dropout_keys, head, graph.fan_in(head),
                                         graph[head].weights()->input_dropout);
}

NamedTensors probe(const Recipe& recipe, const TensorFile& file, const Rank& rank) {
  const Machine machine = set_up_machine(recipe, {}, rank.device, rank.cores, rank.group);
  const auto classes = file.metadata.find("classes");
  const Graph graph =
      classes != file.metadata.end()
          ? make_card(recipe, std::vector<std::string>(std::stoul(classes->second))).graph
          : parse_metadata(file.metadata, "the input").card.graph;
  const Model model(graph, place_quantizers(graph, recipe.quantization), rank.device);
  initialize_weights(model, recipe.seed);
  NamedTensors given = model.state();
  std::erase_if(given, [&](const auto& named) { return !file.tensors.contains(named.first); });
  restore_tensors(given, file.tensors, "the input");
  bool calibrated = given.contains("input.output.scale");

  const StepOptions options = step_options(recipe, machine);
  Stepper stepper(model, *machine.kernels, rank.group, options);
  NamedTensors results;
  int64_t step = 0;
  stepper.seek(0, file.tensors.at("images").size(0));
  for (size_t index = 0; index < recipe.phases.size(); ++index) {
    const Phase& phase = recipe.phases[index];
    const PhaseRules rules = rules_of(recipe.phases, index);
    stepper.begin_phase(rules);
    if (phase.starts_optimizer) stepper.optimizer().reset();
    for (const int64_t end = step + phase.steps; step < end; ++step) {
      report_activity("probing");
      const auto own = [&](const char* name) {
        return file.tensors.at(name)[step].chunk(rank.group.size())[rank.group.rank()];
      };
      const StepInput input = {own("images"), own("labels"), own("keys")};
      if (rules.mode.quantize && !std::exchange(calibrated, true)) {
        RepeatedBatch source(input, rank.device);
        run_passes({.model = model,
                    .kernels = *machine.kernels,
                    .group = rank.group,
                    .options = options,
                    .source = source,
                    .batch_statistics = rules.mode.batch_statistics});
        stepper.begin_qat();
      }
      if (step == 0)
        keep_outputs(results, model, machine, options.normalization, rules.mode, input);
      stepper.launch(input, phase.lr);
      const std::string prefix = fmt::format("{}/", step);
      results[prefix + "loss"] = at::scalar_tensor(stepper.finish().value_or(StepReport()).loss);
      keep(results, prefix + "gradient/", model.name_parameters(stepper.gradients()));
      keep(results, prefix + "state/", model.state());
      keep(results, prefix + "optimizer/", stepper.state());
    }
  }
  return results;
}

int run(const std::vector<std::string>& argv) {
  if (argv.size() != 5) throw InputError("usage: qat-probe RECIPE INPUT OUTPUT_FOLDER RANKS");
  return launch(
      {.device = "cpu", .nproc = std::stoi(argv[4]), .argv = argv}, {}, [&](const Rank& rank) {
        const NamedTensors results =
            probe(load_recipe(argv[1]), parse_safetensors(read_file(argv[2]), argv[2]), rank);
        write_file_atomically(fmt::format("{}/{}.safetensors", argv[3], rank.group.rank()),
                              to_safetensors({results}));
        return 0;
      });
}

}  // namespace
}  // namespace qat

int main(int argc, char** argv) {
  try {
    return qat::run({argv, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return qat::kExitFailure;
  }
}
