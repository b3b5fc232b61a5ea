#include "core/run/memory_need.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "core/base/error.h"
#include "core/graph/transformers.h"
#include "core/launch/kernel_file.h"
#include "core/ptq/compensate_rounding.h"
#include "core/ptq/stream.h"
#include "core/recipe/recipe_file.h"
#include "core/run/evaluation/validation.h"

namespace qat {
namespace {

// tests/bench/memory_limits.py checks these factors against real peaks.
constexpr double kSurelyNeeded = 0.8;  // Of the estimate.
constexpr double kAimedAt = 0.9;       // Of the limit, since the estimate can be that much too low.
// Copies of the parameters, besides the model's own.
constexpr double kCopiesInStep = 6;
constexpr double kCopiesInValidation = 9;
constexpr double kCopiesInFitting = 9.5;
// Training keeps each node's product and its output.
constexpr double kFloatStepValues = 2.2;
constexpr double kQuantizedStepValues = 2;
constexpr double kChunkValues = 1.5;
// Without backward, in the widest node's outputs. ONNX Runtime holds more of a transformer.
constexpr double kForwardValues = 1.8;
constexpr double kTransformerForwardValues = 10;
constexpr double kMatricesInCompensation = 8;

// In bytes of floats.
struct ModelSizes {
  double parameters = 0;
  double all_outputs = 0;  // This and the next are for one image.
  double widest_output = 0;
  double widest_moments = 0;
};

ModelSizes sizes_of(const Graph& graph) {
  const auto bytes = [](int64_t floats) { return static_cast<double>(floats) * sizeof(float); };
  ModelSizes sizes = {.parameters = bytes(graph.parameter_count())};
  for (const NodeId id : graph.all().ids()) {
    const double output = bytes(graph.channels(id) * graph.shape(id).pixels());
    sizes.all_outputs += output;
    sizes.widest_output = std::max(sizes.widest_output, output);
    if (graph[id].has_weights() && graph.fan_in(id) <= kMostCompensatedInputs)
      sizes.widest_moments =
          std::max(sizes.widest_moments, bytes(graph.fan_in(id) * graph.fan_in(id)));
  }
  return sizes;
}

using Settings = std::vector<std::pair<std::string, int64_t>>;

// Empty if no setting would do.
Settings settings_that_fit(const MemoryNeed& need, double limit, const Recipe& recipe,
                           const Batching& batching) {
  Settings settings;
  const auto fitting = [&](const MemoryNeed::Part& part) {
    const double room = limit - need.held - part.fixed;
    if (part.bytes() <= limit - need.held) return part.images;
    return room < part.an_image ? int64_t{-1} : static_cast<int64_t>(room / part.an_image);
  };
  if (need.held + need.moments > limit ||
      std::min({fitting(need.pass), fitting(need.chunk), fitting(need.validation),
                fitting(need.fitting)}) < 0)
    return {};

  int64_t batch = fitting(need.pass);
  if (fitting(need.chunk) < need.chunk.images) batch = std::min(batch, fitting(need.chunk));
  if (batch < need.pass.images) {
    while (batching.images_per_rank % batch != 0) --batch;
    if (recipe.data.global_batch_size == 0) settings.emplace_back("data.batch_size", batch);
    settings.emplace_back("training.accumulation", batching.images_per_rank / batch);
  }
  if (const int64_t images = fitting(need.validation); images < need.validation.images)
    settings.emplace_back("data.eval_batch_size", images);
  if (const int64_t images = fitting(need.fitting); images < need.fitting.images) {
    // The passes take whole steps.
    const int64_t steps = images / batching.images_per_rank;
    if (steps == 0) return {};
    settings.emplace_back("quantization.calibration_images", steps * batching.images_per_step);
  }
  return settings;
}

std::string remedy_of(const Settings& settings, const Recipe& recipe, bool resumes) {
  if (settings.empty()) return "Raise that limit";
  const std::vector<RecipeSetting> in_force = settings_of(recipe);
  std::vector<std::string> texts;
  bool takes_new_run = false;
  for (const auto& [key, value] : settings) {
    texts.push_back(fmt::format("{}: {}", key, value));
    const auto known = std::ranges::find(in_force, key, &RecipeSetting::key);
    takes_new_run |= resumes && (known == in_force.end() || known->shapes_result);
  }
  return fmt::format("{} fits with {}. Or raise that limit", takes_new_run ? "A new run" : "It",
                     fmt::join(texts, ", "));
}

}  // namespace

double MemoryNeed::peak() const {
  return held +
         std::max({pass.bytes(), validation.bytes(), chunk.bytes(), fitting.bytes(), moments});
}

MemoryNeed estimate_memory(const Run& run, bool has_calibrated) {
  const Recipe& recipe = run.recipe;
  const Batching& batching = run.batching;
  const Graph& graph = run.model.graph();
  const ModelSizes sizes = sizes_of(graph);
  const auto pixels =
      static_cast<double>(recipe.data.preprocessing.image_size.area() * kImageChannels);
  const double forward = sizes.widest_output *
                         (is_like_transformer(graph) ? kTransformerForwardValues : kForwardValues);
  const int64_t scored = (run.inputs.validation.size() - 1) / run.group.size() + 1;
  const int64_t scored_at_once = std::min(recipe.data.eval_batch_size, scored);
  const auto in_loader = [&](int64_t batch) {
    return pixels * static_cast<double>(batches_in_memory(batch, run.machine.workers));
  };
  MemoryNeed need = {
      .held = 1024 * static_cast<double>(process_status("self", "RssAnon")) +
              in_loader(batching.images_per_rank) * static_cast<double>(batching.images_per_rank),
      .validation = {kCopiesInValidation * sizes.parameters, forward + in_loader(scored_at_once),
                     scored_at_once}};
  if (const double kept = pixels * static_cast<double>(scored); kept <= kMostKeptValidationBytes)
    need.held += kept;
  // A GPU holds the rest, and says so itself if it cannot.
  if (!run.machine.device.is_cpu()) return need;

  if (recipe.distillation.share > 0)
    need.held += 2 * (run.inputs.teacher ? sizes_of(run.inputs.teacher->graph) : sizes).parameters;
  const PhaseKind first = recipe.phases.front().kind;
  const double values = first == PhaseKind::kFloat ? kFloatStepValues : kQuantizedStepValues;
  const bool steps = std::ranges::any_of(
      recipe.phases, [](const Phase& phase) { return phase.kind != PhaseKind::kPtq; });
  need.pass = {kCopiesInStep * sizes.parameters, steps ? values * sizes.all_outputs : forward,
               batching.images_per_rank / batching.passes};

  if (has_calibrated || recipe.phases.back().kind == PhaseKind::kFloat) return need;
  const QuantizationOptions& options = recipe.quantization;
  const int64_t images = std::min({passes::images_to_fit_on(run.model, options, run.group.size()),
                                   options.calibration_images, run.inputs.train.size()});
  const double models = kCopiesInFitting * sizes.parameters;
  need.fitting = {models, static_cast<double>(stream_bytes_an_image(graph)) + pixels,
                  images / run.group.size()};
  if (options.equalize || options.reconstruction_steps > 0) {
    need.chunk = {kCopiesInStep * sizes.parameters, kChunkValues * sizes.all_outputs,
                  std::min(images_in_chunk(run.group.size()), need.pass.images)};
  }
  if (options.compensate_rounding)
    need.moments = models + kMatricesInCompensation * sizes.widest_moments;
  return need;
}

std::string judge_memory(const MemoryNeed& need, int ranks, int64_t limit, const Recipe& recipe,
                         const Batching& batching, bool resumes) {
  const double share = static_cast<double>(limit) / ranks;
  const double peak = need.peak();
  if (peak <= share) return "";
  const std::string message = fmt::format(
      "this run needs about {:.2f} GB of memory{}, and its cgroup allows {:.2f} GB. {}, as with "
      "docker run --memory or sbatch --mem",
      peak * ranks / 1e9, ranks > 1 ? fmt::format(" for the {} ranks here", ranks) : "",
      static_cast<double>(limit) / 1e9,
      remedy_of(settings_that_fit(need, kAimedAt * share, recipe, batching), recipe, resumes));
  if (kSurelyNeeded * peak > share) throw InputError("{}", message);
  return "warning: " + message;
}

}  // namespace qat
