#include "core/io/transformer_weights.h"

#include <ATen/ops/cat.h>

namespace qat {
namespace {

constexpr double kTransformersNormEps = 1e-12;

bool can_join(const at::Tensor& first, const at::Tensor& second) {
  return first.defined() && second.defined() && first.dim() > 0 &&
         first.sizes() == second.sizes() && first.is_floating_point() && second.is_floating_point();
}

at::Tensor tensor_named(const NamedTensors& tensors, const std::string& name) {
  return tensors.contains(name) ? tensors.at(name) : at::Tensor();
}

void stack_queries_keys_and_values(NamedTensors& tensors) {
  constexpr std::string_view kQuery = ".attn.query.";
  for (const auto& [name, queries] : NamedTensors(tensors)) {
    const size_t at = name.find(kQuery);
    if (at == name.npos) continue;
    const auto sibling = [&](const char* part) {
      return std::string(name).replace(at, kQuery.size(), part);
    };
    const at::Tensor keys = tensor_named(tensors, sibling(".attn.key."));
    const at::Tensor values = tensor_named(tensors, sibling(".attn.value."));
    if (!can_join(queries, keys) || !can_join(queries, values)) continue;
    tensors[sibling(".attn.qkv.")] = at::cat({queries, keys, values});
    for (const char* part : {".attn.query.", ".attn.key.", ".attn.value."})
      tensors.erase(sibling(part));
  }
}

// The mean of two heads is one head that reads both tokens. A single one reads the class token.
void join_distilled_heads(NamedTensors& from, NamedTensors& to, const std::string& first,
                          const std::string& second) {
  const at::Tensor weights = tensor_named(from, first + ".weight");
  const at::Tensor biases = tensor_named(from, first + ".bias");
  if (!can_join(weights, weights) || weights.dim() != 2 || !can_join(biases, biases) ||
      weights.size(1) != to.at("dist_token").numel()) {
    return;
  }
  const at::Tensor other_weights = tensor_named(from, second + ".weight");
  const at::Tensor other_biases = tensor_named(from, second + ".bias");
  const bool has_both = can_join(weights, other_weights) && can_join(biases, other_biases);
  if (!has_both && other_weights.defined()) return;
  for (const std::string& head : {first, second}) {
    from.erase(head + ".weight");
    from.erase(head + ".bias");
  }
  to["head.weight"] = has_both ? at::cat({weights, other_weights}, 1).to(at::kFloat).div(2)
                               : at::cat({weights, weights.new_zeros(weights.sizes())}, 1);
  to["head.bias"] = has_both ? biases.to(at::kFloat).add(other_biases).div(2) : biases;
}

}  // namespace

void convert_transformer_weights(GivenWeights& weights, TransformerNames names) {
  NamedTensors& tensors = weights.tensors;
  const bool is_vit = names == TransformerNames::kTransformersVit;
  const bool is_dinov2 = tensors.contains("blocks.0.ls1.gamma");
  if ((is_vit && !is_dinov2) || names == TransformerNames::kTransformersConvNext) {
    weights.norm_eps = kTransformersNormEps;
  }
  if (!tensors.contains("cls_token")) return;
  // Only DINOv2's own code keeps that token under timm's names.
  weights.antialiases_positions = tensors.erase("mask_token") == 0 && !is_vit;
  stack_queries_keys_and_values(tensors);
  if (!tensors.contains("dist_token")) return;
  for (NamedTensors* from : {&tensors, &weights.beside}) {
    join_distilled_heads(*from, tensors, "head", "head_dist");
    for (const char* first : {"cls_classifier", "classifier"}) {
      join_distilled_heads(*from, tensors, first, "distillation_classifier");
    }
  }
}

}  // namespace qat
