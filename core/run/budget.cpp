#include "core/run/budget.h"

#include <algorithm>
#include <cmath>

#include "core/backends/backend.h"
#include "core/quant/rules.h"
#include "core/recipe/blame.h"
#include "core/recipe/recipe_file.h"

namespace qat {
namespace {

constexpr const char* kBudgetKey = "quantization.budget";
constexpr int64_t kMostUnseenImages = 2048;
constexpr int64_t kImagesForEachUnseen = 4;

Placement all_narrow(const Graph& graph, QuantizationOptions options) {
  options.weights.bits = kPackedBits;
  return place_for_backend(graph, options);
}

int64_t deployed_bytes(ModelCard card, const Model& model) {
  const Backend& backend = backend_of(card.target);
  card.placement = model.placement();
  return std::ssize(backend.write(card, backend.lower(to_integer_model(model))));
}

double in_mb(int64_t bytes) { return static_cast<double>(bytes) / 1e6; }

void require_within_size(const Recipe& recipe, int64_t least_bytes) {
  const std::optional<double>& size_mb = recipe.quantization.budget.size_mb;
  if (!size_mb || in_mb(least_bytes) <= *size_mb) return;
  const std::string cause = fmt::format(
      "no widths give a file of {} MB. With {}-bit weights wherever they can be, it takes {:.3f} "
      "MB. Raise size_mb to that, or use a smaller model",
      *size_mb, kPackedBits, std::ceil(in_mb(least_bytes) * 1e3) / 1e3);
  blaming(recipe, kBudgetKey, [&] { throw InputError("{}", cause); });
}

}  // namespace

QuantizationOptions with_chosen_widths(const Graph& graph, QuantizationOptions options,
                                       const WidthChoice& choice) {
  if (choice.curve.empty()) return options;
  const std::vector<Rule> given = options.rules;
  for (const NodeId id : choice.curve[choice.chosen].narrow) {
    options.rules.emplace_back(rule_for_layer(graph, given, id)).weights.bits = kPackedBits;
  }
  return options;
}

void require_reachable_size(const Recipe& recipe, const ModelCard& card) {
  if (!recipe.quantization.budget.size_mb) return;
  const Placement narrow = all_narrow(card.graph, recipe.quantization);
  const Model smallest(card.graph,
                       with_narrow_layers(card.placement, narrow,
                                          narrowable_layers(card.graph, card.placement, narrow)),
                       at::kCPU);
  // Ranges that hold a ReLU6 need no clamp in the file, as calibrated ones need none.
  smallest.grids().select(1, 0).fill_(kMinScale);
  require_within_size(recipe, deployed_bytes(card, smallest) + room_for_training(card.placement));
}

BudgetKeeper::BudgetKeeper(const Run& run, WidthChoice& choice, PostTraining& post_training)
    : run_(run),
      budget_(run.recipe.quantization.budget),
      choice_(choice),
      post_training_(post_training) {
  if (!budget_.is_set() || run.inputs.train.size() >= 2 * run.batching.images_per_step) return;
  blaming(run.recipe, kBudgetKey, [&] {
    throw InputError(
        "the widths are judged on a batch of training images that the passes do not see, and these "
        "{} make only one. Lower data.batch_size",
        run.inputs.train.size());
  });
}

int64_t BudgetKeeper::unseen_batches() const {
  const int64_t images =
      std::min(run_.inputs.train.size() / kImagesForEachUnseen, kMostUnseenImages);
  return std::max<int64_t>(images / run_.batching.images_per_step, 1);
}

// The last of the order in which the passes take theirs.
Sweep BudgetKeeper::unseen_images() const {
  Sweep sweep = post_training_.context_for(run_.model, unseen_batches()).sweep;
  const int64_t each = run_.batching.images_per_step;
  sweep.first_position = (run_.inputs.train.size() / each - unseen_batches()) * each;
  return sweep;
}

PassContext BudgetKeeper::context_for(const Model& model) const {
  PassContext context = post_training_.context_for(model);
  if (budget_.top1_drop || (budget_.size_mb && choice_.curve.empty())) {
    const int64_t seen = unseen_images().first_position / run_.batching.images_per_step;
    context.sweep.max_batches = std::clamp<int64_t>(seen, 1, context.sweep.max_batches);
  }
  return context;
}

void BudgetKeeper::say_curve() const {
  run_.console.say(
      fmt::format("on {} training images that the passes have not seen, float scores {:.2f}%, and "
                  "after quick rounding:",
                  choice_.images, choice_.float_top1));
  for (const WidthOption& option : choice_.curve) {
    run_.console.say(fmt::format("{:9.3f} MB  top-1 {:6.2f}%  KL {:.4f}  {} layers of {} bits{}",
                                 in_mb(option.bytes), option.top1, option.divergence,
                                 option.narrow.size(), kPackedBits,
                                 &option == &choice_.curve[choice_.chosen] ? "  (chosen)" : ""));
  }
}

std::optional<Placement> BudgetKeeper::choose() {
  if (!budget_.is_set()) return std::nullopt;
  const Model& model = run_.model;
  const Graph& graph = model.graph();
  if (choice_.curve.empty()) {
    // After a longer float phase, the run's model still has the widths that were chosen before.
    const Model wide(graph, place_for_backend(graph, run_.recipe.quantization), model.device());
    wide.copy_state(model);
    choice_ = choose_widths(context_for(wide),
                            {all_narrow(graph, run_.recipe.quantization),
                             std::bind_front(deployed_bytes, run_.inputs.card), unseen_images()});
    say_curve();
    require_within_size(run_.recipe,
                        choice_.curve[choice_.chosen].bytes + room_for_training(wide.placement()));
  }
  const QuantizationOptions options = with_chosen_widths(graph, run_.recipe.quantization, choice_);
  if (run_.folder != nullptr) {
    std::string text = fmt::format(
        "# In place of the budget, these give the widths that it chose.\nquantization:\n  "
        "rules:{}\n",
        options.rules.empty() ? " []" : "");
    for (const Rule& rule : options.rules) text += fmt::format("    - {}\n", to_yaml(rule));
    run_.folder->write({{kWidthsFile, text}});
  }
  Placement wanted = place_for_backend(graph, options);
  const auto bits = [](const NodePlacement& placed) {
    return placed.weights ? placed.weights->bits : 0;
  };
  if (std::ranges::equal(wanted.nodes, model.placement().nodes, {}, bits, bits))
    return std::nullopt;
  return wanted;
}

bool BudgetKeeper::accepts(const PassContext& context) {
  if (!budget_.top1_drop) return true;
  const double drop = choice_.float_top1 - top1_on(context, unseen_images());
  const bool is_met = meets(budget_, drop);
  run_.console.say(fmt::format(
      "on those {} unseen images, the drop is now {:.2f} points, which is {} the budget",
      choice_.images, drop, is_met ? "within" : "over"));
  if (is_met) return true;
  blaming(run_.recipe, kBudgetKey, [&] {
    if (choice_.chosen > 0) return;
    throw InputError(
        "even with no layer narrowed, top-1 drops by {:.2f} points on {} training images. Raise "
        "top1_drop to that, or give size_mb, and choose another --output",
        std::ceil(drop * 100) / 100, choice_.images);
  });
  --choice_.chosen;
  return false;
}

}  // namespace qat
