#pragma once

#include <string>
#include <vector>

#include "core/graph/op.h"

namespace qat {

// A node's position in its graph. Each node has one output, which goes by the same number.
using NodeId = int;
inline constexpr NodeId kNoNode = -1;

// Where a quantizer can sit within a layer: between its product with weights and its output, or
// after the softmax of attention.
enum class InnerSite : uint8_t { kNone, kBeforeAdd, kBeforeActivation, kProbabilities };

// An operator in its place. What walks a graph asks a node these questions, and not for its kind.
struct Node {
  std::string name;  // The prefix of its parameters, as in torchvision.
  std::vector<NodeId> inputs;
  Op op;

  [[nodiscard]] const OpTraits& traits() const;
  [[nodiscard]] NodeId input() const { return inputs.front(); }

  // Null if the operator has none.
  [[nodiscard]] const Weights* weights() const;
  [[nodiscard]] Weights* weights();
  [[nodiscard]] const BatchNorm* norm() const;
  [[nodiscard]] const Nonlinearity* nonlinearity() const;
  [[nodiscard]] Nonlinearity* nonlinearity();

  [[nodiscard]] bool has_weights() const { return weights() != nullptr; }
  [[nodiscard]] Activation activation() const;
  [[nodiscard]] bool rescales() const {
    return nonlinearity() != nullptr && nonlinearity()->rescales;
  }
  [[nodiscard]] NodeId residual() const;  // Or kNoNode.
  [[nodiscard]] InnerSite inner_site() const;

  // Throws Misfit.
  [[nodiscard]] TensorShape output_shape(InputShapes shapes) const;
  [[nodiscard]] std::vector<Parameter> parameters(InputShapes shapes) const;

  template <class Kind>
  [[nodiscard]] bool is() const {
    return std::holds_alternative<Kind>(op);
  }
};

const OpTraits& traits_of(const Op& op);

// One of each kind, with its fields at their defaults.
std::vector<Op> all_ops();

}  // namespace qat
