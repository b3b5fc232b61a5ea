#include "core/run/probing/feature_probe.h"

#include <ATen/ops/tensor.h>

#include <algorithm>
#include <cmath>

#include "core/base/error.h"
#include "core/base/median.h"
#include "core/base/random.h"
#include "core/graph/head.h"
#include "core/io/model_files.h"
#include "core/launch/activity.h"
#include "core/recipe/blame.h"
#include "core/run/evaluation/classifiers.h"
#include "core/run/inputs/class_weights.h"
#include "core/run/inputs/weights_defaults.h"
#include "core/sources/folder_source.h"

namespace qat {
namespace {

constexpr int64_t kSampledImages = 2048;
constexpr int64_t kFewestOfAClass = 4;
constexpr int64_t kMostSampledImages = 16384;  // Unless that leaves a class under two.
constexpr int64_t kProbeBatch = 32;
constexpr double kFamiliarConfidence = 0.4;
constexpr double kFamiliarTop1 = 85;
constexpr Augmentation kMirror = {
    .crop_scale = {1, 1}, .crop_ratio = {1, 1}, .flip_probability = 1};

// All that comes before the head, with its output pooled.
Model backbone_of(const Recipe& recipe, const Inputs& inputs, const StartingWeights& start,
                  at::Device device) {
  const Graph& whole = inputs.card.graph;
  const Model model(whole, no_quantizers(whole), at::kCPU);
  initialize_weights(model, recipe.seed);
  const std::string source = weights_source(recipe.model).string();
  blaming(recipe, "model.weights",
          [&] { load_matched_weights(model, start.tensors, start.head, source); });
  Graph graph(whole.shape(0), whole.input());
  const NodeId last = whole[head_of(whole)].input();
  for (NodeId id = 1; id <= last; ++id) graph.add(whole[id]);
  if (graph.shape(last).pixels() > 1) graph.add({"probe.pool", {last}, op::GlobalAveragePool()});
  return read_float_model(graph, model.float_state(), source, device);
}

// Each rank takes its share of the batches.
class FeatureReader {
 public:
  FeatureReader(const Recipe& recipe, const Model& backbone, const Machine& machine, Group& group)
      : data_(recipe.data),
        features_of_(float_classifier(backbone, data_.preprocessing, *machine.kernels,
                                      machine.narrow_products)),
        channels_(backbone.graph().classes()),
        workers_(machine.workers),
        group_(group) {}

  // A row for each image. Those of images that are skipped are not numbers.
  at::Tensor read(const ImageFolder& images, const std::optional<Augmentation>& augmentation) {
    // In a larger batch, a skipped image would not be known.
    const int64_t batch_size = data_.bad_images == BadImages::kSkip ? 1 : kProbeBatch;
    BatchPlan plan = plan_validation(images.size(), batch_size, group_.rank(), group_.size());
    for (auto& batch : plan) {
      for (PlannedImage& image : batch) image.key = derive_key(0, image.index);
    }
    Loader loader(images,
                  {data_.preprocessing, augmentation, batch_size, workers_, data_.bad_images});
    loader.start(plan);
    std::vector<float> rows;
    std::vector<int64_t> indices;
    for (const auto& planned : plan) {
      report_activity("looking at the images");
      const std::optional<Batch> batch = loader.next();
      if (!batch || batch->size == 0) continue;
      const at::Tensor found = features_of_(as_tensors(*batch).images).contiguous();
      rows.insert(rows.end(), found.const_data_ptr<float>(),
                  found.const_data_ptr<float>() + found.numel());
      for (const PlannedImage& image : planned) indices.push_back(image.index);
    }
    const at::Tensor all = at::tensor(all_gather_values<float>(group_, rows)).view({-1, channels_});
    return all.new_full({images.size(), channels_}, NAN)
        .index_copy_(0, at::tensor(all_gather_values<int64_t>(group_, indices)), all);
  }

 private:
  const DataOptions& data_;
  Classifier features_of_;
  int64_t channels_;
  int workers_;
  Group& group_;
};

// The mean probability that the pretrained head gives to its first choice. 0 if there is none.
double confidence_of(const StartingWeights& start, const Graph& graph, const at::Tensor& features) {
  const std::string& head = graph[head_of(graph)].name;
  const auto weights = start.tensors.find(head + ".weight");
  const auto biases = start.tensors.find(head + ".bias");
  // Among a few classes, any image gets a sure answer.
  constexpr int64_t kFewestOutputs = 100;
  if (biases == start.tensors.end() || start.head.pretrained_outputs < kFewestOutputs ||
      weights->second[0].numel() != features.size(1)) {
    return 0;
  }
  const LinearClassifier old = {weights->second.flatten(1).to(at::kDouble),
                                biases->second.to(at::kDouble)};
  return old.logits(features).softmax(1).amax(1).mean().item<double>();
}

}  // namespace

double weight_size_of(const Graph& graph, const NamedTensors& weights) {
  std::vector<double> sizes;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const auto found = weights.find(graph[id].name + ".weight");
    if (!graph[id].has_weights() || found == weights.end()) continue;
    const auto size = found->second.to(at::kFloat).square().mean().sqrt().item<double>();
    if (std::isfinite(size)) sizes.push_back(size);
  }
  return sizes.empty() ? DataFacts().weight_size : median(sizes);
}

FeatureProbe::FeatureProbe(const Recipe& recipe, const Inputs& inputs, const Machine& machine,
                           Group& group, bool tries_augmentation)
    : classes_(inputs.card.graph.classes()) {
  if (!inputs.start) throw std::logic_error("there are no pretrained features");
  const int64_t fewest = std::clamp(kMostSampledImages / classes_, int64_t{2}, kFewestOfAClass);
  ImageFolder sample = inputs.train.subset(
      sample_of_each_class(inputs.train, std::max(kSampledImages / classes_, fewest)));
  const Model backbone = backbone_of(recipe, inputs, *inputs.start, machine.device);
  weight_size_ = weight_size_of(backbone.graph(), backbone.float_state());
  FeatureReader reader(recipe, backbone, machine, group);
  std::vector<at::Tensor> views = {reader.read(sample, std::nullopt)};
  const at::Tensor usable = views[0].sum(1).isfinite().nonzero().squeeze(1);
  if (usable.numel() == 0)
    throw InputError("the training images are bad. See qat-train check-data");
  views[0] = views[0].index_select(0, usable);
  const at::Tensor labels = usable.clone();
  for (int64_t& label : std::span(labels.data_ptr<int64_t>(), labels.numel()))
    label = sample.label(label);
  const at::Tensor scored = scored_images(labels.numel(), classes_);
  if (tries_augmentation) {
    const at::Tensor indices = usable.take(scored);
    sample = sample.subset(
        {indices.const_data_ptr<int64_t>(), indices.const_data_ptr<int64_t>() + indices.numel()});
    views.insert(views.end(), {reader.read(sample, kMirror), reader.read(sample, kMildCrop)});
  }
  fit_ = fit_linear(views, labels, classes_);
  labels_ = labels.take(scored);
  confidence_ = confidence_of(*inputs.start, inputs.card.graph,
                              views[0].index_select(0, scored).to(at::kDouble));
  const at::Tensor counts = labels_.bincount().to(at::kDouble);
  balanced_top1_ = 100 *
                   fit_.predictions[0].eq(labels_).div(counts.take(labels_)).sum().item<double>() /
                   counts.count_nonzero().item<double>();
}

void FeatureProbe::add_findings(DataFacts& facts) const {
  const std::vector<at::Tensor>& seen = fit_.predictions;
  facts.mirrors_keep_labels = keeps_labels(seen[0], seen.at(1), labels_, classes_);
  facts.crops_keep_labels = keeps_labels(seen[0], seen.at(2), labels_, classes_);
  facts.weight_size = weight_size_;
  // A self-supervised transformer has no head to ask.
  facts.are_familiar = confidence_ >= kFamiliarConfidence ||
                       (facts.is_for_transformer && balanced_top1_ >= kFamiliarTop1);
}

NamedTensors FeatureProbe::head_for(const Recipe& recipe, const Inputs& inputs) const {
  const Graph& graph = inputs.card.graph;
  const NodeId id = head_of(graph);
  const Node& head = graph[id];
  const at::Tensor counts = at::tensor(inputs.train.images_per_class()).to(at::kDouble);
  const bool forgets = inputs.start && inputs.start->head.new_outputs() < classes_ &&
                       counts.eq(0).any().item<bool>();
  if (forgets || id != graph.output() || head.norm() != nullptr ||
      head.activation() != Activation::kNone ||
      graph.fan_in(id) != fit_.classifier.weights.size(1)) {
    return {};
  }
  const at::Tensor priors = counts.clamp_min(1);
  if (const std::vector<double> weights = class_weights_of(recipe, inputs.train); !weights.empty())
    priors.mul_(at::tensor(weights, at::kDouble));
  return {{head.name + ".weight", fit_.classifier.weights.to(at::kFloat).contiguous()},
          {head.name + ".bias", fit_.classifier.biases.add(priors.div(priors.mean()).log())}};
}

}  // namespace qat
