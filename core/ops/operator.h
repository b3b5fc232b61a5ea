#pragma once

// What a node computes before its epilogue, the fused kernel that applies batch norm, the residual,
// the activation and the quantizers. Tensors are contiguous NHWC.

#include <ATen/core/Tensor.h>

#include <memory>
#include <span>
#include <vector>

#include "core/graph/node.h"
#include "core/kernels/kernels.h"

namespace qat {

// One of a node's inputs. A quantized one is stored in units of its scale; see kCodeUnit.
struct Operand {
  at::Tensor stored;
  at::Tensor scale;  // Undefined if the stored values are the real ones.
  bool needs_gradient = true;
  // Products may take it as integers. `stored` may then be int16 steps, if takes_steps() says so.
  bool is_on_bytes = false;
  bool may_round = false;  // Products may take it, and their weights and gradient, as bf16.

  [[nodiscard]] bool holds_steps() const { return stored.scalar_type() == at::kShort; }
  // `stored`, as it would be had it not been left in steps.
  [[nodiscard]] at::Tensor widened() const {
    return holds_steps() ? stored.to(at::kFloat).mul_(kCodeUnit) : stored;
  }
  [[nodiscard]] at::Tensor real() const { return to_real_units(stored); }
  [[nodiscard]] at::Tensor real_floats() const { return to_real_units(stored.to(at::kFloat)); }
  // For any tensor that is in the units of `stored`.
  [[nodiscard]] at::Tensor to_real_units(const at::Tensor& values) const {
    return scale.defined() ? values.mul(scale.div(kCodeUnit)) : values;
  }
};

using Operands = std::span<const Operand>;

// What forward() is asked for besides its result.
struct ForwardRequest {
  at::Tensor dropout_keys;  // An int64 for each image in training, and undefined otherwise.
  bool moments = false;     // If they come cheaply.
  at::Tensor inner_grid;    // The fields of a Grid, if the operator itself is to round onto one.
};

struct Forward {
  at::Tensor result;              // It shares no memory with an input.
  std::vector<at::Tensor> saved;  // For backward().
  at::Tensor moments;             // Of the result, as in Finishing. It may be undefined.
};

// Those of real values, whatever the units of what is stored.
struct Gradients {
  std::vector<at::Tensor> inputs;  // Without a residual's. Undefined where none was needed.
  // In the order of OperatorSetup::parameters. That of staged weights is by their stored product,
  // and contiguous with channels last.
  std::vector<at::Tensor> parameters;
};

class Operator {
 public:
  virtual ~Operator() = default;

  // Otherwise its result is in the units of its first input.
  [[nodiscard]] virtual bool gives_real_values() const { return false; }

  // Whether it is faster if its first input comes as int16 steps.
  [[nodiscard]] virtual bool takes_steps() const { return false; }

  [[nodiscard]] virtual Forward forward(Operands inputs, const ForwardRequest& request) const = 0;

  // It may overwrite `gradient`, and return it.
  [[nodiscard]] virtual Gradients backward(const at::Tensor& gradient, Operands inputs,
                                           std::span<const at::Tensor> saved) const = 0;
};

struct OperatorSetup {
  NodeId id = kNoNode;
  // Views of the node's staged weights, or of its plain parameters, which are fp32.
  std::vector<at::Tensor> parameters;
  at::Device device = at::kCPU;
  Kernels* kernels = nullptr;  // Null: libtorch computes everything.
};

// Each operator's file defines this for its own kind, so one that lacks it fails to link.
template <class Kind>
std::unique_ptr<Operator> implement(const Kind& kind, const OperatorSetup& setup);

}  // namespace qat
