#include "core/run/description.h"

#include <algorithm>

#include "core/engine/cuda.h"
#include "core/launch/cores.h"
#include "core/run/storage/run_folder.h"

namespace qat {
namespace {

// One to feed the device, and at least one to decode images.
constexpr int kFewestUsefulCores = 2;

}  // namespace

void describe_run(const Preparation& run, const Batching& batching, Console& console) {
  const Inputs& inputs = run.inputs;
  const Graph& graph = inputs.card.graph;
  console.say(fmt::format("model: {}, {:.2f} M parameters, {} classes, target {}",
                          inputs.card.architecture,
                          static_cast<double>(graph.parameter_count()) / 1e6, graph.classes(),
                          run.recipe.quantization.target));
  console.say(fmt::format("data: {} training and {} validation images, {} steps of {} an epoch",
                          inputs.train.size(), inputs.validation.size(), batching.steps_per_epoch,
                          batching.images_per_step));
  if (!inputs.held_out.empty()) {
    console.say(fmt::format(
        "there is no validation split, so those are held out of each class. {} lists them",
        kHeldOutFile));
  }
  for (const std::string& warning : inputs.warnings) console.say("warning: " + warning);
  for (const std::string& line : run.choices) console.say(line);
}

void describe_place(const Recipe& recipe, const Machine& machine, const Topology& topology,
                    Console& console) {
  console.say(fmt::format("ranks: {}, on {}", topology.world_size, describe(machine)));
  if (machine.jpeg_device) {
    console.say(fmt::format("the GPU decodes up to {:.0f}% of the training images, {} JPEG engines",
                            100 * machine.gpu_share,
                            machine.jpeg_device->has_engines() ? "with" : "without"));
  }
  if (machine.cache_mb < recipe.data.cache_mb) {
    console.say(fmt::format("the memory limit leaves {} MB of data.cache_mb", machine.cache_mb));
  }
  const int wanted_cores = std::max(kFewestUsefulCores, static_cast<int>(recipe.data.workers));
  if (const auto warning = pinning_warning(topology, wanted_cores)) {
    console.say("warning: " + *warning);
  }
  if (const int gpus = cuda::device_count();
      machine.device.is_cuda() && gpus > topology.local_size) {
    console.say(fmt::format("this host shows {} GPUs, and the run uses {}: one for each rank here",
                            gpus, topology.local_size));
  }
}

}  // namespace qat
