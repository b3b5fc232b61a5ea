#include "core/formats/onnx_import/new_head.h"

#include <cmath>
#include <span>
#include <utility>

#include "core/base/error.h"
#include "core/graph/head.h"

namespace qat::onnx_import {
namespace {

// Leaves `node` with a bias in place of any norm, so that all its arrays go by its own name.
void fold_norm(Node& node, std::map<std::string, FloatArray>& arrays) {
  const std::optional<BatchNorm> norm = std::exchange(node.norm, std::nullopt);
  if (!norm) return;
  const auto remove = [&](const char* suffix) {
    return arrays.extract(norm->name + suffix).mapped();
  };
  const FloatArray gammas = remove(".weight");
  const FloatArray means = remove(".running_mean");
  const FloatArray variances = remove(".running_var");
  std::vector<float>& biases = (arrays[node.name + ".bias"] = remove(".bias")).values;
  std::vector<float>& weights = arrays.at(node.name + ".weight").values;
  const size_t fan_in = weights.size() / biases.size();
  for (size_t channel = 0; channel < biases.size(); ++channel) {
    const auto factor = static_cast<float>(gammas.values[channel] /
                                           std::sqrt(variances.values[channel] + norm->eps));
    biases[channel] -= factor * means.values[channel];
    for (float& weight : std::span(weights).subspan(channel * fan_in, fan_in)) weight *= factor;
  }
}

}  // namespace

void set_class_count(ImportedModel& model, int64_t classes) {
  const Graph& old = model.graph;
  if (classes == old.classes()) return;
  const NodeId head = head_of(old);
  bool decides = old[head].groups == 1 && old[head].residual == kNoNode;
  for (NodeId id = head + 1; id < old.size(); ++id) {
    decides =
        decides && old[id].inputs() == std::vector{id - 1} && old[id].op != Op::kChannelSelect;
  }
  if (!decides) {
    throw InputError(
        "has {} classes and the data has {}, but no single layer gives its logits, so none can be "
        "replaced. Export it with a head for {} classes",
        old.classes(), classes, classes);
  }
  Graph graph;
  for (NodeId id = 1; id < old.size(); ++id) {
    Node node = old[id];
    if (id == head) {
      node.channels = classes;
      fold_norm(node, model.weights);
    }
    graph.add(std::move(node));
  }
  model.graph = std::move(graph);
}

}  // namespace qat::onnx_import
