#include "core/graph/node.h"

#include <utility>

namespace qat {

const OpTraits& traits_of(const Op& op) {
  return std::visit([]<class Kind>(const Kind&) -> const OpTraits& { return Kind::kTraits; }, op);
}

std::vector<Op> all_ops() {
  return []<size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::vector<Op>{Op(std::in_place_index<kIndex>)...};
  }(std::make_index_sequence<std::variant_size_v<Op>>());
}

const OpTraits& Node::traits() const { return traits_of(op); }

const Weights* Node::weights() const {
  return std::visit(
      [](const auto& kind) -> const Weights* {
        if constexpr (requires { kind.weights; }) return &kind.weights;
        return nullptr;
      },
      op);
}

const Nonlinearity* Node::nonlinearity() const {
  return std::visit(
      [](const auto& kind) -> const Nonlinearity* {
        if constexpr (requires { kind.nonlinearity; }) return &kind.nonlinearity;
        return nullptr;
      },
      op);
}

Weights* Node::weights() { return const_cast<Weights*>(std::as_const(*this).weights()); }

Nonlinearity* Node::nonlinearity() {
  return const_cast<Nonlinearity*>(std::as_const(*this).nonlinearity());
}

const BatchNorm* Node::norm() const {
  const Weights* own = weights();
  return own != nullptr && own->norm ? &*own->norm : nullptr;
}

Activation Node::activation() const {
  const Nonlinearity* own = nonlinearity();
  return own != nullptr ? own->activation : Activation::kNone;
}

NodeId Node::residual() const {
  return inputs.size() > 1 && nonlinearity() != nullptr ? inputs[1] : kNoNode;
}

InnerSite Node::inner_site() const {
  if (traits().attends) return InnerSite::kProbabilities;
  if (!has_weights()) return InnerSite::kNone;
  if (residual() != kNoNode) return InnerSite::kBeforeAdd;
  return is_curved(activation()) ? InnerSite::kBeforeActivation : InnerSite::kNone;
}

TensorShape Node::output_shape(InputShapes shapes) const {
  require_fit(!shapes.empty(), "has no input");
  return std::visit([&](const auto& kind) { return kind.output_shape(shapes); }, op);
}

std::vector<Parameter> Node::parameters(InputShapes shapes) const {
  return std::visit(
      [&](const auto& kind) -> std::vector<Parameter> {
        if constexpr (requires { kind.parameters(name, shapes); }) {
          return kind.parameters(name, shapes);
        }
        return {};
      },
      op);
}

}  // namespace qat
