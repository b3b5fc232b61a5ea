#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "core/graph/blocks.h"
#include "core/graph/transformers.h"
#include "core/ptq/block_learner.h"
#include "core/ptq/compensate_rounding.h"
#include "core/ptq/survey.h"

namespace qat::passes {
namespace {

constexpr const char* kFitting = "fitting blocks";
constexpr int64_t kImagesForBiases = 64;
constexpr int64_t kImagesForCompensation = 512;
constexpr int64_t kImagesForCosts = 64;
constexpr double kLeastTokenWeight = 0.05;

bool weighs_tokens(const Model& model, const QuantizationOptions& options) {
  const auto attends = [&](NodeId id) { return model.graph()[id].traits().attends; };
  return options.compensate_rounding && std::ranges::any_of(model.graph().all().ids(), attends) &&
         std::ranges::any_of(model.placement().nodes, has_coarse_weights);
}

// For the time left: roughly the multiplications of a block's work, or what takes as long.
double work_of(const PassContext& context, NodeRange nodes, int64_t images) {
  constexpr double kOfOutput = 120;
  constexpr double kPassesOfImage = 3;
  constexpr double kImagesOfStep = 30;
  constexpr double kOfInputPair = 25'000;
  const QuantizationOptions& options = context.options.quantization;
  const Graph& graph = context.model.graph();
  double of_image = 0;
  double of_solving = 0;
  for (const NodeId id : nodes.ids()) {
    of_image += kOfOutput * static_cast<double>(graph.channels(id) * graph.shape(id).pixels());
    if (!graph[id].has_weights()) continue;
    of_image += static_cast<double>(graph.multiplications(id));
    if (options.compensate_rounding && can_compensate(context.model, id))
      of_solving += kOfInputPair * static_cast<double>(graph.fan_in(id) * graph.fan_in(id) +
                                                       graph.weight_count(id));
  }
  return of_solving +
         of_image * (kPassesOfImage * static_cast<double>(images) +
                     kImagesOfStep * static_cast<double>(options.reconstruction_steps));
}

// A grid that follows its weights, or is learned, then starts as the one that was chosen.
void note_weight_clips(const PassContext& context) {
  const Model& model = context.model;
  const at::Tensor chosen = model.weight_grids().clone();
  model.weight_clips().fill_(1);
  fit_weight_scales(context, /*frozen=*/false);
  model.weight_clips().copy_(chosen.select(1, 0).div(model.weight_grids().select(1, 0)));
  model.weight_grids().copy_(chosen);
}

class BlockFitter {
 public:
  BlockFitter(const PassContext& context, const Model& floats, const Chunks& images)
      : context_(context),
        model_(context.model),
        options_(context.options.quantization),
        weighs_tokens_(weighs_tokens(model_, options_)),
        floats_(context, floats, Stream::Kind::kFloat, images),
        quantized_(context, model_, Stream::Kind::kQuantized,
                   chooses_codes(options_) ? images : Chunks(),
                   reconstructs() ? Workspace::Use::kTraining : Workspace::Use::kInference) {
    if (!reconstructs() && !weighs_tokens_) return;
    const int64_t count = std::ssize(images) * kImagesForCosts / images_in(context, images);
    profiles_ = measure_sensitivity(
        context, floats,
        {images.begin(), images.begin() + std::clamp<int64_t>(count, 1, std::ssize(images))});
  }

  void pass_over(NodeRange block) {
    floats_.advance(block, kFitting);
    quantized_.advance(block, kFitting);
  }

  // Returns what to say of it.
  std::string fit(NodeRange block, const std::function<void(int64_t steps)>& stepped) {
    for (const NodeId id : block.ids()) {
      if (model_.graph()[id].has_weights()) fit_layer(block, id);
    }
    floats_.advance(block, kFitting);
    std::string result;
    if (reconstructs()) {
      const auto [before, after] = reconstruct_block(
          context_, quantized_, {block, floats_.model(), floats_.chunks(), profiles_, stepped});
      result = fmt::format(": its output's error goes from {:.1f} to {:.1f} dB",
                           10 * std::log10(before), 10 * std::log10(after));
    }
    agree_on_model(context_);
    quantized_.stage(block);
    quantized_.advance(block, kFitting);
    return result;
  }

 private:
  [[nodiscard]] bool reconstructs() const { return options_.reconstruction_steps > 0; }

  // The logits feel a class token far more than the others. By its whole cost, it would leave a
  // layer too few samples that count.
  [[nodiscard]] at::Tensor token_weights(NodeId id) const {
    if (!weighs_tokens_ || !model_.graph()[id].traits().on_tokens) return {};
    return profiles_[id].product.places.sqrt().add_(kLeastTokenWeight);
  }

  void fit_layer(NodeRange block, NodeId id) {
    const bool compensates = options_.compensate_rounding && can_compensate(model_, id);
    const bool corrects = options_.correct_biases && has_plain_codes(model_, id);
    if (!compensates && !corrects) return;
    // A bias alone must not answer for the noise that it inherits. Through ReLUs that noise raises
    // the means, and biases that took them back would choke the signal, layer after layer.
    Stream& read = compensates ? quantized_ : floats_;
    const LayerMoments moments =
        measure_layer(context_, floats_, read, block.first, id, compensates,
                      compensates ? token_weights(id) : at::Tensor());
    if (compensates) compensate_rounding(model_, floats_.model(), id, moments, corrects);
    if (corrects) correct_biases(model_, floats_.model(), id, moments);
    quantized_.settle({id, id});
  }

  const PassContext& context_;
  const Model& model_;
  const QuantizationOptions& options_;
  bool weighs_tokens_;
  Stream floats_;
  Stream quantized_;
  std::vector<NodeProfile> profiles_;
};

void remember(const PassContext& context, const Model& floats, int64_t blocks_done) {
  PassMemory* memory = context.memory;
  if (memory == nullptr) return;
  if (!memory->floats) memory->floats.emplace(floats);
  memory->fitted.emplace(context.model.copy_on(at::kCPU));
  memory->blocks_done = blocks_done;
  context.remembered();
}

std::string describe_work(const QuantizationOptions& options) {
  std::vector<std::string> done;
  if (options.compensate_rounding) done.emplace_back("rounding");
  if (options.correct_biases) done.emplace_back("biases");
  if (options.reconstruction_steps > 0) done.emplace_back("reconstruction");
  return fmt::format("{}", fmt::join(done, ", "));
}

}  // namespace

int64_t images_to_fit_on(const Model& model, const QuantizationOptions& options, int ranks) {
  const int64_t fitting = images_that_fit(model.graph()) * ranks;
  if (options.reconstruction_steps > 0 || weighs_tokens(model, options)) return fitting;
  if (!options.compensate_rounding)
    return options.correct_biases ? std::min(fitting, kImagesForBiases) : 0;
  // Each of a transformer's tokens is a sample, in all of its layers but the head.
  return std::min(fitting, kImagesForCompensation / (is_like_transformer(model.graph()) ? 2 : 1));
}

void fit_blocks(const PassContext& context, const Model& floats) {
  const QuantizationOptions& options = context.options.quantization;
  if (!chooses_codes(options) && !options.correct_biases) return;
  const Graph& graph = context.model.graph();
  const std::vector<NodeRange> blocks = find_blocks(graph);
  Chunks images =
      read_chunks(context, images_to_fit_on(context.model, options, context.group.size()));
  const int64_t count = images_in(context, images);
  BlockFitter fitter(context, floats, std::exchange(images, {}));

  const int64_t first = context.memory != nullptr ? context.memory->blocks_done : 0;
  double all_work = 0;
  for (int64_t index = 0; index < std::ssize(blocks); ++index) {
    if (index >= first) {
      all_work += work_of(context, blocks[index], count);
    } else if (first < std::ssize(blocks)) {
      fitter.pass_over(blocks[index]);
    }
  }
  double done = 0;
  context.show_progress(kFitting, 0, "");
  for (int64_t index = first; index < std::ssize(blocks); ++index) {
    const double own = work_of(context, blocks[index], count) / all_work;
    const std::string result = fitter.fit(blocks[index], [&](int64_t steps) {
      context.show_progress(kFitting,
                            done + own * static_cast<double>(steps) /
                                       static_cast<double>(options.reconstruction_steps),
                            "");
    });
    done += own;
    if (!chooses_codes(options)) {
      context.show_progress(kFitting, done, "");
      continue;
    }
    remember(context, floats, index + 1);
    context.show_progress(kFitting, done,
                          fmt::format("block {} of {}, up to {}{}", index + 1, blocks.size(),
                                      graph[blocks[index].last].name, result));
  }
  if (chooses_codes(options)) note_weight_clips(context);
  context.say(fmt::format("fitted {} blocks on {} images: {}", blocks.size(), count,
                          describe_work(options)));
}

}  // namespace qat::passes
