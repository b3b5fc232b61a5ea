#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/quant/constraints.h"
#include "core/quant/quantizer_spec.h"

namespace qat {

inline constexpr int kNoQuantizer = -1;

struct ActivationQuantizer {
  std::string name;
  QuantizerSpec spec;
  ValueRange bounds = {kInfinity, kInfinity};  // Which its tensor cannot pass.
  bool spans_bounds = false;                   // They are its range, whatever it sees.
};

// Quantizers are positions in Placement::quantizers.
struct NodePlacement {
  int output = kNoQuantizer;
  bool borrows_output = false;  // That quantizer is its input's.
  int inner = kNoQuantizer;     // At the node's InnerSite.
  std::optional<QuantizerSpec> weights;
};

// A target and a recipe's rules, applied to a graph.
struct Placement {
  Numerics numerics;
  std::vector<ActivationQuantizer> quantizers;
  std::vector<NodePlacement> nodes;

  [[nodiscard]] const NodePlacement& operator[](NodeId id) const {
    return nodes[static_cast<size_t>(id)];
  }

  // The bits of a layer's integer bias, or 0 if it is float.
  [[nodiscard]] int bias_bits(const Graph& graph, NodeId id) const;
  // The fewest bits among a node's own activation quantizers, or 0 if it has none.
  [[nodiscard]] int activation_bits(NodeId id) const;
};

// Throws InputError for a rule that matches nothing, and for what the target cannot run.
Placement place_quantizers(const Graph& graph, const QuantizationOptions& options,
                           const GridConstraints& constraints);
// With the usual constraints.
Placement place_quantizers(const Graph& graph, const QuantizationOptions& options = {});

// For a model that only ever runs in float.
Placement no_quantizers(const Graph& graph);

}  // namespace qat
