#include "core/run/inputs/weights_fitting.h"

#include <ATen/ops/tensor.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <span>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/graph/head.h"
#include "core/graph/transformers.h"

namespace qat {
namespace {

std::string first_part_of(const std::string& name) { return name.substr(0, name.find('.')); }

// What batch norm counts, profilers attach, and PyTorch's own QAT observes.
bool is_bookkeeping(const std::string& name) {
  return std::ranges::any_of(split(name, '.'), [](std::string_view part) {
    return part == "num_batches_tracked" || part == "total_ops" || part == "total_params" ||
           part == "activation_post_process" || part == "weight_fake_quant";
  });
}

bool is_layer_weight(const NamedTensors::value_type& entry) {
  return (entry.first.ends_with("weight") && entry.second.dim() > 1) ||
         entry.first.ends_with("running_var");
}

// The linear layers that the graph ends in.
std::vector<NodeId> classifier_of(const Graph& graph) {
  std::vector<NodeId> layers;
  for (NodeId id = graph.output(); graph[id].is<op::Linear>(); id = graph[id].input())
    layers.insert(layers.begin(), id);
  return layers;
}

// Whether other layers lie in the same module as `name`, or in a neck or pooler before it.
bool is_one_of_several(const std::string& name, const NamedTensors& spare) {
  return std::ranges::any_of(spare, [&](const auto& other) {
    const bool is_between = other.first.starts_with("neck") || other.first.starts_with("pooler") ||
                            first_part_of(other.first) == first_part_of(name);
    return other.first != name && is_between && is_layer_weight(other);
  });
}

// Whether a spare layer may normalize the inputs of the linear layer `name`, or read its outputs.
bool has_neighbour(const std::string& name, const at::Tensor& matrix, const NamedTensors& spare) {
  std::set<std::string> other_networks;
  for (const auto& [other, tensor] : spare) {
    if (other == name || !other.ends_with(".weight") || tensor.dim() < 2) continue;
    if (tensor.dim() == 2 && tensor.size(1) == matrix.size(0)) return true;
    other_networks.insert(first_part_of(other));
  }
  return std::ranges::any_of(spare, [&](const auto& entry) {
    const auto& [other, tensor] = entry;
    return (other.ends_with(".weight") || other.ends_with(".running_var")) && tensor.dim() == 1 &&
           tensor.size(0) == matrix.size(1) && !other_networks.contains(first_part_of(other));
  });
}

// The module among `spare` that is the layer `id`: by the end of its name, or for a classifier of
// one layer by its shape. Empty unless there is just one.
std::string find_layer(const NamedTensors& spare, const Graph& graph, NodeId id, bool is_alone) {
  constexpr std::string_view kWeight = ".weight";
  std::vector<std::string> found;
  for (const auto& [name, tensor] : spare) {
    if (!name.ends_with(kWeight) || tensor.dim() < 2 || tensor.size(0) == 0 ||
        tensor[0].numel() != graph.fan_in(id) || tensor.size(1) != graph.fan_in(id))
      continue;
    const std::string module = name.substr(0, name.size() - kWeight.size());
    if (is_alone ? !is_one_of_several(name, spare) && !has_neighbour(name, tensor, spare)
                 : ("." + module).ends_with("." + graph[id].name))
      found.push_back(module);
  }
  return found.size() == 1 ? found.front() : "";
}

// A layer under the head's own name is not the head if it is part of a larger one, or if another
// was trained in its place, as beside an ImageNet head that was never removed.
void drop_if_not_the_head(FittedWeights& weights, const Graph& graph, NodeId id) {
  constexpr int64_t kImageNetClasses = 1000;
  const std::string& own = graph[id].name;
  const auto matrix = weights.tensors.find(own + ".weight");
  if (matrix == weights.tensors.end() || matrix->second.dim() != 2) return;
  const std::string rival = find_layer(weights.left_out, graph, id, /*is_alone=*/true);
  const bool has_rival = !rival.empty() && !rival.ends_with("." + own);
  if (!has_rival && !has_neighbour("", matrix->second, weights.left_out)) return;
  const bool is_leftover = has_rival && matrix->second.size(0) == kImageNetClasses;
  for (const char* field : {".weight", ".bias"}) {
    auto tensor = weights.tensors.extract(own + field);
    // As a spare layer it leaves the choice open, and the head is then a new one.
    if (tensor && !is_leftover) weights.left_out.insert(std::move(tensor));
  }
}

// One library has a linear layer where another has a 1x1 convolution.
void take_shapes_of(const Graph& graph, NamedTensors& tensors) {
  const auto without_last_ones = [](std::vector<int64_t> shape) {
    while (!shape.empty() && shape.back() == 1) shape.pop_back();
    return shape;
  };
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (const Parameter& parameter : graph.parameters(id)) {
      const auto given = tensors.find(parameter.name);
      if (given != tensors.end() &&
          without_last_ones(given->second.sizes().vec()) == without_last_ones(parameter.shape)) {
        given->second = given->second.reshape(parameter.shape);
      }
    }
  }
}

void take_classifier(FittedWeights& weights, const Graph& graph) {
  const std::vector<NodeId> layers = classifier_of(graph);
  if (layers.size() == 1) drop_if_not_the_head(weights, graph, layers.front());
  for (const NodeId id : layers) {
    const std::string& own = graph[id].name;
    if (!weights.tensors.contains(own + ".weight")) {
      const std::string module = find_layer(weights.left_out, graph, id, layers.size() == 1);
      if (module.empty()) continue;
      weights.tensors[own + ".weight"] =
          weights.left_out.extract(module + ".weight").mapped().flatten(1);
      if (auto bias = weights.left_out.extract(module + ".bias"))
        weights.tensors[own + ".bias"] = bias.mapped();
    }
    const at::Tensor& matrix = weights.tensors[own + ".weight"];
    if (matrix.dim() == 2 && graph[id].norm() == nullptr)
      weights.tensors.try_emplace(own + ".bias", matrix.new_zeros({matrix.size(0)}));
  }
}

}  // namespace

FittedWeights fit_to_graph(GivenWeights given, const Graph& graph) {
  const std::vector<NodeId> classifier = classifier_of(graph);
  std::set<std::string> own;
  std::set<std::string> backbone;
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (const Parameter& parameter : graph.parameters(id)) {
      own.insert(parameter.name);
      if (classifier.empty() || id < classifier.front())
        backbone.insert(first_part_of(parameter.name));
    }
  }
  if (is_like_transformer(graph)) {
    // Their variants have these besides, and would compute something else without them.
    backbone.insert({"attn_pool", "dist_token", "embeddings", "fc_norm", "norm_pre", "reg_token",
                     "register_tokens"});
    take_shapes_of(graph, given.tensors);
  }
  FittedWeights fitted = {.left_out = std::move(given.beside)};
  for (auto& [name, tensor] : given.tensors) {
    if (is_bookkeeping(name) && !own.contains(name)) continue;
    // One that belongs to the backbone shows that the weights are of another model.
    const bool stays = own.contains(name) || backbone.contains(first_part_of(name)) ||
                       (tensor.dim() == 4 && name.ends_with(".weight"));
    (stays ? fitted.tensors : fitted.left_out)[name] = std::move(tensor);
  }
  std::erase_if(fitted.left_out, [](const auto& entry) { return is_bookkeeping(entry.first); });
  take_classifier(fitted, graph);
  return fitted;
}

void fit_to_channels(NamedTensors& weights, const Graph& graph, std::optional<Channels> trained_on,
                     Channels wanted, const std::string& source) {
  const bool reverses =
      trained_on && *trained_on != wanted && count_of(*trained_on) == count_of(wanted);
  for (NodeId id = 1; id < graph.size(); ++id) {
    if (std::ranges::count(graph[id].inputs, 0) == 0) continue;
    const auto* conv = std::get_if<op::Conv>(&graph[id].op);
    const auto found = weights.find(graph[id].name + ".weight");
    if (conv == nullptr || conv->groups != 1 || graph[id].residual() == 0 ||
        graph.input().normalizes()) {
      if (!trained_on || *trained_on == wanted) continue;
      throw InputError("{}: its first layers take only {}. Remove data.channels", source,
                       name_of(*trained_on));
    }
    if (found == weights.end() || found->second.dim() != 4 || !found->second.is_floating_point())
      continue;
    at::Tensor& kernel = found->second;
    if (kernel.size(1) == 1 && wanted != Channels::kGrey) {
      throw InputError("{}: these weights are for grey images. Set data.channels: grey", source);
    }
    // A grey image has the same value in each colour.
    if (kernel.size(1) == 3 && wanted == Channels::kGrey)
      kernel = kernel.sum({1}, true, at::kFloat);
    if (reverses) kernel = kernel.flip(1);
  }
}

void require_same_normalization(const NamedTensors& left_out, const Preprocessing& steps,
                                const std::string& source) {
  for (const auto& [name, tensor] : left_out) {
    const bool is_mean = name.ends_with("mean") && !name.ends_with("running_mean");
    const bool is_of_loss = name.starts_with("criterion") || name.starts_with("loss");
    const bool fits = tensor.numel() == 3 || tensor.numel() == count_of(steps.channels);
    if ((!is_mean && !name.ends_with("std")) || is_of_loss || !fits || !tensor.is_floating_point())
      continue;
    const at::Tensor values = tensor.flatten().to(at::kDouble).contiguous();
    const at::Tensor shares = values.max().item<double>() > 1 ? values.div(UINT8_MAX) : values;
    if (shares.allclose(at::tensor(at::ArrayRef(is_mean ? steps.mean : steps.stddev), at::kDouble),
                        0, 1e-3))
      continue;
    throw InputError("{}: its '{}' says that the model normalizes its images. Set data.{}: {::.4g}",
                     source, name, is_mean ? "mean" : "std",
                     std::span(shares.const_data_ptr<double>(), shares.numel()));
  }
}

double share_of_zeros(const NamedTensors& weights, const Graph& graph) {
  int64_t all = 0;
  int64_t zeros = 0;
  for (NodeId id = 0; id < graph.size(); ++id) {
    const auto found = weights.find(graph[id].name + ".weight");
    if (!graph[id].has_weights() || found == weights.end()) continue;
    all += found->second.numel();
    zeros += found->second.numel() - found->second.count_nonzero().item<int64_t>();
  }
  return static_cast<double>(zeros) / static_cast<double>(std::max<int64_t>(all, 1));
}

}  // namespace qat
