#include "core/ptq/choose_widths.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cat.h>

#include <algorithm>
#include <map>

#include "core/graph/blocks.h"
#include "core/ptq/compensate_rounding.h"
#include "core/ptq/survey.h"

namespace qat {
namespace {

constexpr const char* kChoosing = "choosing the widths";
constexpr int64_t kImagesForRounding = 256;
constexpr size_t kChunksForCosts = 2;
constexpr int64_t kCurveSteps = 8;
// Packing adds a node to the file, and so saves nothing on fewer.
constexpr int64_t kFewestPackedWeights = 1024;

using Layers = std::vector<NodeId>;

at::Tensor logits_on(const PassContext& context, const Model& model, Stream::Kind kind,
                     const Sweep& images, std::vector<at::Tensor>* labels = nullptr) {
  Stream stream(context, model, kind, {});
  std::vector<at::Tensor> logits;
  context.source.start(images);
  while (const std::optional<StepInput> batch = context.source.next()) {
    for (const at::Tensor& part : batch->images.chunk(context.options.accumulation)) {
      logits.push_back(stream.network().forward(part, {}, stream.options()));
    }
    if (labels != nullptr) labels->push_back(batch->labels.clone());
    go_on_unless_stopped(context, kChoosing);
  }
  return at::cat(logits);
}

double mean_over_ranks(const PassContext& context, const at::Tensor& values) {
  const at::Tensor mean = values.to(at::kDouble).mean().view({1});
  context.group.all_reduce(mean, Reduction::kSum);
  return mean.item<double>() / context.group.size();
}

double top1_of(const PassContext& context, const at::Tensor& logits,
               const std::vector<at::Tensor>& labels) {
  return 100 * mean_over_ranks(context, logits.argmax(1) == at::cat(labels));
}

// Rounds each of `layers` in `narrow` as if it were the only quantized one, and returns the mean
// square error that the logits then have.
std::map<NodeId, double> round_each_alone(const PassContext& context, const Model& floats,
                                          const Model& narrow, const Layers& layers) {
  const Model trial = floats.copy_on(floats.device());
  const std::vector<NodeRange> blocks = find_blocks(floats.graph());
  Stream stream(context, trial, Stream::Kind::kFloat,
                read_chunks(context, std::min(kImagesForRounding, images_that_fit(floats.graph()) *
                                                                      context.group.size())));
  const at::Tensor logits = stream.logits(0, kChunksForCosts);
  std::map<NodeId, double> costs;
  context.show_progress(kChoosing, 0, "");
  for (const NodeRange block : blocks) {
    for (const NodeId id : block.ids()) {
      if (!std::ranges::binary_search(layers, id)) continue;
      const bool compensates = can_compensate(narrow, id);
      const LayerMoments moments =
          measure_layer(context, stream, stream, block.first, id, compensates);
      if (compensates) compensate_rounding(narrow, floats, id, moments, /*centred=*/true);
      correct_biases(narrow, floats, id, moments);
      const LayerState rounded(narrow, id);
      const LayerState tried(trial, id);
      tried.copy_from(rounded);
      tried.set_positions(rounded.steps());
      stream.stage({id, id});
      const at::Tensor errors = stream.logits(block.first, kChunksForCosts) - logits;
      costs[id] = mean_over_ranks(context, (errors - errors.mean(1, true)).square().nan_to_num());
      tried.copy_from(LayerState(floats, id));
      stream.stage({id, id});
      context.show_progress(
          kChoosing, static_cast<double>(costs.size()) / static_cast<double>(layers.size()), "");
    }
    stream.advance(block, kChoosing);
  }
  return costs;
}

class WidthChooser {
 public:
  WidthChooser(const PassContext& context, const WidthQuestion& question)
      : context_(context),
        question_(question),
        wide_(context.model),
        graph_(wide_.graph()),
        narrow_(graph_, question.narrow, wide_.device()),
        order_(narrowable_layers(graph_, wide_.placement(), question.narrow)) {
    prepare_for_rounding(context);
    const Model floats = wide_.copy_on(wide_.device());
    float_logits_ = logits_on(context, floats, Stream::Kind::kFloat, question.unseen, &labels_);
    narrow_.copy_state(wide_);
    fit_weight_scales(context_for(narrow_), /*frozen=*/false);
    const std::map<NodeId, double> costs = round_each_alone(context, floats, narrow_, order_);
    std::ranges::stable_sort(
        order_, {}, [&](NodeId id) { return costs.at(id) / static_cast<double>(saving_of(id)); });
    if (context.options.quantization.balance_rounding) passes::balance_rounding(context);
  }

  [[nodiscard]] WidthChoice choose() const {
    const Budget& budget = context_.options.quantization.budget;
    WidthChoice choice = {.images = float_logits_.size(0) * context_.group.size(),
                          .float_top1 = top1_of(context_, float_logits_, labels_)};
    int64_t all = 0;
    for (const NodeId id : order_) all += saving_of(id);
    std::vector<Layers> options;
    for (int64_t step = 0; step <= kCurveSteps; ++step)
      options.push_back(saving(all * step / kCurveSteps));
    const Layers fitting = budget.size_mb ? within(*budget.size_mb * 1e6) : Layers();
    options.push_back(fitting);
    for (const Layers& layers : options) {
      if (std::ranges::count(choice.curve, layers, &WidthOption::narrow) == 0)
        choice.curve.push_back(scored(layers));
    }
    std::ranges::stable_sort(choice.curve, std::greater(), &WidthOption::bytes);
    // A smaller file that passes after a larger one has failed has only been lucky.
    const auto fails = [&](const WidthOption& option) {
      return !meets(budget, choice.float_top1 - option.top1);
    };
    choice.chosen =
        budget.size_mb
            ? std::ranges::find(choice.curve, fitting, &WidthOption::narrow) - choice.curve.begin()
            : std::max<int64_t>(
                  std::ranges::find_if(choice.curve, fails) - choice.curve.begin() - 1, 0);
    return choice;
  }

 private:
  [[nodiscard]] PassContext context_for(const Model& model) const {
    return {model,           context_.kernels, context_.group, context_.options,
            context_.source, context_.sweep};
  }

  [[nodiscard]] int64_t saving_of(NodeId id) const { return graph_.weight_count(id) / 2; }

  // The cheapest layers that save so many bytes. The last of them may be large, and then spares
  // some of those before it.
  [[nodiscard]] Layers saving(int64_t bytes) const {
    Layers layers;
    for (size_t index = 0; index < order_.size() && bytes > 0; ++index) {
      layers.push_back(order_[index]);
      bytes -= saving_of(order_[index]);
    }
    for (auto layer = layers.end(); layer != layers.begin();) {
      if (bytes + saving_of(*--layer) > 0) continue;
      bytes += saving_of(*layer);
      layer = layers.erase(layer);
    }
    std::ranges::sort(layers);
    return layers;
  }

  // Packing saves a little less than half of a layer's bytes, so this asks again for what is short.
  [[nodiscard]] Layers within(double most_bytes) const {
    const int64_t most = static_cast<int64_t>(most_bytes) - room_for_training(wide_.placement());
    Layers layers;
    while (layers.size() < order_.size()) {
      const int64_t excess = bytes_of(mixed(layers)) - most;
      if (excess <= 0) break;
      int64_t wanted = excess;
      for (const NodeId id : layers) wanted += saving_of(id);
      layers = saving(wanted);
    }
    return layers;
  }

  [[nodiscard]] Model mixed(const Layers& layers) const {
    Model model(graph_, with_narrow_layers(wide_.placement(), narrow_.placement(), layers),
                wide_.device());
    model.copy_state(wide_);
    for (const NodeId id : layers) LayerState(model, id).copy_from(LayerState(narrow_, id));
    fit_weight_scales(context_for(model), /*frozen=*/true);
    return model;
  }

  [[nodiscard]] int64_t bytes_of(const Model& model) const {
    return std::stoll(context_.group.broadcast(std::to_string(question_.file_bytes(model))));
  }

  [[nodiscard]] WidthOption scored(const Layers& layers) const {
    const Model model = mixed(layers);
    const at::Tensor logits =
        logits_on(context_, model, Stream::Kind::kQuantized, question_.unseen);
    const at::Tensor wanted = float_logits_.log_softmax(1);
    const at::Tensor divergences = ((wanted - logits.log_softmax(1)) * wanted.exp()).sum(1);
    return {layers, bytes_of(model), top1_of(context_, logits, labels_),
            mean_over_ranks(context_, divergences.nan_to_num())};
  }

  const PassContext& context_;
  const WidthQuestion& question_;
  const Model& wide_;
  const Graph& graph_;
  Model narrow_;
  Layers order_;  // The cheapest to narrow first.
  std::vector<at::Tensor> labels_;
  at::Tensor float_logits_;
};

}  // namespace

std::vector<NodeId> narrowable_layers(const Graph& graph, const Placement& wide,
                                      const Placement& narrow) {
  Layers layers;
  for (const NodeId id : graph.all().ids()) {
    const std::optional<QuantizerSpec>& before = wide[id].weights;
    const std::optional<QuantizerSpec>& after = narrow[id].weights;
    if (before && after && before->bits > kPackedBits && after->bits <= kPackedBits &&
        !after->method().tanh_weights && graph.weight_count(id) >= kFewestPackedWeights) {
      layers.push_back(id);
    }
  }
  return layers;
}

Placement with_narrow_layers(Placement wide, const Placement& narrow, const Layers& layers) {
  for (const NodeId id : layers) wide.nodes[id].weights = narrow[id].weights;
  return wide;
}

WidthChoice choose_widths(const PassContext& context, const WidthQuestion& question) {
  return WidthChooser(context, question).choose();
}

double top1_on(const PassContext& context, const Sweep& images) {
  std::vector<at::Tensor> labels;
  const at::Tensor logits =
      logits_on(context, context.model, Stream::Kind::kQuantized, images, &labels);
  return top1_of(context, logits, labels);
}

}  // namespace qat
