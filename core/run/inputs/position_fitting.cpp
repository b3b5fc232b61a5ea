#include "core/run/inputs/position_fitting.h"

#include <ATen/ops/_upsample_bicubic2d_aa.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/upsample_bicubic2d.h>

#include <cmath>

namespace qat {
namespace {

// The map that so many patches came from. Nothing if that cannot be told.
std::optional<TensorShape> map_of_patches(int64_t count, const Graph& graph, NodeId patches,
                                          const std::optional<TensorShape>& trained_on) {
  const auto* conv = std::get_if<op::Conv>(&graph[patches].op);
  if (trained_on && conv != nullptr && graph[patches].input() == 0) {
    const TensorShape map = slid_over(conv->window, *trained_on);
    if (map.pixels() == count) return map;
  }
  if (count == graph.shape(patches).pixels()) return graph.shape(patches);
  const int64_t side = std::llround(std::sqrt(count));
  return side * side == count ? std::optional(TensorShape{1, side, side}) : std::nullopt;
}

}  // namespace

void fit_positions(GivenWeights& weights, const Graph& graph,
                   std::optional<TensorShape> trained_on) {
  for (NodeId id = 1; id < graph.size(); ++id) {
    const auto found = weights.tensors.find(graph[id].name);
    if (!graph[id].is<op::Positions>() || found == weights.tensors.end()) continue;
    NodeId patches = graph[id].input();
    while (graph[patches].is<op::ClassTokens>()) patches = graph[patches].input();
    const TensorShape& wanted = graph.shape(patches);
    const int64_t before = graph.shape(id).pixels() - wanted.pixels();
    at::Tensor& given = found->second;
    if (given.dim() != 3 || given.size(0) != 1 || given.size(1) <= before ||
        given.size(2) != wanted.channels || !given.is_floating_point()) {
      continue;
    }
    const auto map = map_of_patches(given.size(1) - before, graph, patches, trained_on);
    if (!map || map->has_size_of(wanted)) continue;
    given = given.to(at::kFloat);
    const at::Tensor planes = given.slice(1, before).mT().unflatten(2, {map->height, map->width});
    const at::Tensor resized =
        weights.antialiases_positions
            ? at::_upsample_bicubic2d_aa(planes, {wanted.height, wanted.width}, false)
            : at::upsample_bicubic2d(planes, {wanted.height, wanted.width}, false);
    given = at::cat({given.slice(1, 0, before), resized.flatten(2).mT()}, 1);
  }
}

}  // namespace qat
