#include "core/state/initialization.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/empty.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "core/base/error.h"
#include "core/base/random.h"
#include "core/graph/head.h"
#include "core/graph/transformers.h"
#include "core/state/small_parts.h"

namespace qat {
namespace {

constexpr size_t kMisfitsShown = 4;

bool is_finite(const at::Tensor& values) {
  return values.to(at::kFloat).isfinite().all().item<bool>();
}

std::string describe_misfit(const std::string& name, const at::Tensor& wanted,
                            const NamedTensors& weights) {
  const auto found = weights.find(name);
  if (found == weights.end()) return fmt::format("'{}' is missing", name);
  const at::Tensor& given = found->second;
  if (given.sizes() != wanted.sizes()) {
    return fmt::format("'{}' has shape {} where the model has {}", name, given.sizes().vec(),
                       wanted.sizes().vec());
  }
  if (!given.is_floating_point()) return fmt::format("'{}' holds integers, not floats", name);
  if (!std::ranges::all_of(in_small_parts(given.unsqueeze(-1)), is_finite)) {
    return fmt::format("'{}' holds NaN or infinity", name);
  }
  if (name.ends_with(".running_var") && given.lt(0).any().item<bool>()) {
    return fmt::format("'{}' holds a negative variance", name);
  }
  return {};
}

void draw_weights(const Graph& graph, NodeId id, uint64_t seed, const NamedTensors& state) {
  const Node& node = graph[id];
  const WeightInit init = node.weights()->init;
  const at::Generator generator = at::detail::createCPUGenerator(derive_key(seed, id));
  const at::Tensor weights = at::empty(graph.weight_shape(id), at::kFloat);
  if (init == WeightInit::kUniformFanIn) {
    const double bound = 1 / std::sqrt(graph.fan_in(id));
    weights.uniform_(-bound, bound, generator);
    if (node.norm() == nullptr) {
      state.at(node.name + ".bias")
          .copy_(at::empty({weights.size(0)}, at::kFloat).uniform_(-bound, bound, generator));
    }
  } else {
    const int64_t fan_out = weights.numel() / weights.size(1);
    const double kaiming = std::sqrt(2 / static_cast<double>(fan_out));
    const double fixed = init == WeightInit::kSmallNormal ? 0.01 : 0.02;
    weights.normal_(0, init == WeightInit::kKaimingFanOut ? kaiming : fixed, generator);
  }
  state.at(node.name + ".weight").copy_(weights);
}

}  // namespace

void initialize_weights(const Model& model, uint64_t seed) {
  const Graph& graph = model.graph();
  const NamedTensors state = model.float_state();
  for (NodeId id = 0; id < graph.size(); ++id) {
    for (const Parameter& parameter : graph.parameters(id)) {
      state.at(parameter.name).fill_(parameter.start);
      if (parameter.spread == 0) continue;
      const at::Generator generator = at::detail::createCPUGenerator(derive_key(seed, id));
      state.at(parameter.name)
          .copy_(at::empty(parameter.shape, at::kFloat)
                     .normal_(parameter.start, parameter.spread, generator));
    }
    if (graph[id].has_weights()) draw_weights(graph, id, seed, state);
  }
}

Head load_float_weights(const Model& model, const NamedTensors& weights,
                        const std::string& source) {
  const NamedTensors state = model.float_state();
  const Graph& graph = model.graph();
  const std::string head_name = graph[head_of(graph)].name + ".weight";
  const at::Tensor& own_head = state.at(head_name);
  const auto given_head = weights.find(head_name);
  const bool new_head = given_head != weights.end() && given_head->second.dim() == own_head.dim() &&
                        given_head->second.size(0) != own_head.size(0) &&
                        given_head->second.size(1) == own_head.size(1);
  const std::set<std::string> of_head = head_parameters(graph);
  const auto is_loaded = [&](const std::string& name) {
    if (name.ends_with(kOutputScaleSuffix) && !weights.contains(name)) return false;
    return !new_head || !of_head.contains(name);
  };

  std::vector<std::string> misfits;
  for (const auto& [name, tensor] : state) {
    if (!is_loaded(name)) continue;
    std::string misfit = describe_misfit(name, tensor, weights);
    if (!misfit.empty()) misfits.push_back(std::move(misfit));
  }
  for (const auto& [name, tensor] : weights) {
    if (!state.contains(name) && !name.ends_with(".num_batches_tracked")) {
      misfits.push_back(fmt::format("'{}' is not part of the model", name));
    }
  }
  if (!misfits.empty()) {
    const size_t shown = std::min(misfits.size(), kMisfitsShown);
    throw InputError(
        "{}: these weights do not fit the model: {}{}. Check model.name{}, "
        "or export their own model to ONNX and give that as model.onnx",
        source, fmt::join(std::span(misfits).first(shown), "; "),
        shown < misfits.size() ? fmt::format("; and {} more", misfits.size() - shown) : "",
        is_like_transformer(graph) ? "" : ", model.stem and model.width");
  }
  for (const auto& [name, tensor] : state) {
    if (is_loaded(name)) tensor.copy_(weights.at(name));
  }
  return new_head ? Head::kNew : Head::kLoaded;
}

}  // namespace qat
