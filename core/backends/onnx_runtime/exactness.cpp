#include "core/backends/onnx_runtime/exactness.h"

#include <algorithm>

#include "core/backends/onnx/layout.h"

namespace qat::onnx_runtime {
namespace {

constexpr double kLargestCode = 255;
constexpr double kInt16Limit = 0x1p15;
constexpr double kWholeFloatLimit = 0x1p24;
constexpr double kInt32Limit = 0x1p31;

// The CPU, as ONNX Runtime tells them apart when it picks its kernels.
struct Cpu {
  bool has_simulated_kernels = false;  // Others round a sum in another way.
  bool saturates = true;               // It adds each two products in 16 bits.
};

Cpu this_cpu() {
#ifdef __x86_64__
  const bool has_vnni = __builtin_cpu_supports("avx512bw") ? __builtin_cpu_supports("avx512vnni")
                                                           : __builtin_cpu_supports("avxvnni");
  return {__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"), !has_vnni};
#else
  return {};
#endif
}

// The table of operators: whether each is exact, given that its inputs are bytes, and that its
// output is too or else is the float logits. Float sums depend on their order, and curves on the
// library, so logits must come from neither.
class IsExact {
 public:
  IsExact(const LoweredModel& model, const LoweredOp& op, const Cpu& cpu)
      : model_(model), graph_(model.integers.graph), op_(op), cpu_(cpu) {}

  bool operator()(const op::Input& /*kind*/) const { return true; }
  bool operator()(const op::Conv& /*kind*/) const { return sums_exactly(); }
  bool operator()(const op::Linear& /*kind*/) const { return sums_exactly(); }
  bool operator()(const op::MaxPool& /*kind*/) const { return true; }
  bool operator()(const op::AveragePool& /*kind*/) const { return op_.grid.has_value(); }
  bool operator()(const op::Multiply& /*kind*/) const { return fits_int32(reach(0) * reach(1)); }
  bool operator()(const op::Concat& /*kind*/) const { return true; }
  bool operator()(const op::ChannelSelect& /*kind*/) const { return true; }
  // It runs in float, but takes one product and no sum.
  bool operator()(const op::PRelu& /*kind*/) const { return true; }
  bool operator()(const op::LayerNorm& /*kind*/) const { return false; }
  bool operator()(const op::ResponseNorm& /*kind*/) const { return false; }
  bool operator()(const op::TokenLinear& /*kind*/) const { return false; }
  bool operator()(const op::Attention& /*kind*/) const { return false; }
  bool operator()(const op::ClassTokens& /*kind*/) const { return false; }
  bool operator()(const op::Positions& /*kind*/) const { return false; }
  bool operator()(const op::TokenSelect& /*kind*/) const { return false; }
  bool operator()(const op::LayerScale& /*kind*/) const { return false; }
  bool operator()(const op::DropPath& /*kind*/) const { return false; }

  bool operator()(const op::GlobalAveragePool& /*kind*/) const {
    const auto area = static_cast<double>(model_.input_shape(op_).pixels());
    return op_.grid || kLargestCode * area < kWholeFloatLimit;
  }

  bool operator()(const op::Pointwise& pointwise) const {
    const Activation activation = pointwise.nonlinearity.activation;
    if (op_.node.residual() != kNoNode) return adds_exactly(reach(0) + reach(1));
    if (!op_.table) return !is_curved(activation) || activation == Activation::kLeakyRelu;
    return activation == Activation::kHardSigmoid ? adds_exactly(reach(0))
                                                  : op_.table->is_clear_of_ties;
  }

 private:
  [[nodiscard]] double reach(size_t input) const {
    return kLargestCode * model_.input_grid(op_, input).value_or(Grid()).scale;
  }

  // QLinearAdd and QLinearMul convert to int32 before they clamp.
  [[nodiscard]] bool fits_int32(double largest) const {
    return !op_.grid || largest / op_.grid->scale + kLargestCode < kInt32Limit;
  }

  // QLinearAdd swaps its operands if they are single values, as in a batch of one image.
  [[nodiscard]] bool adds_exactly(double largest) const {
    return fits_int32(largest) && (!op_.grid || graph_.shape(op_.source) != TensorShape{1});
  }

  [[nodiscard]] bool sums_exactly() const {
    const NodeId id = op_.source;
    const std::optional<QuantizerSpec>& spec = model_.integers.placement[id].weights;
    if (!spec || model_.integers.nodes[id].biases.is_floating_point()) return false;
    if (!op_.grid && !find_head(graph_, /*fusable=*/true).back()) return false;
    const double product = kLargestCode * spec->scheme.code_max;
    if (cpu_.saturates && !graph_.is_depthwise(id) && 2 * product >= kInt16Limit) return false;
    return product * static_cast<double>(graph_.fan_in(id)) + bias_limit(32) < kInt32Limit;
  }

  const LoweredModel& model_;
  const Graph& graph_;
  const LoweredOp& op_;
  Cpu cpu_;
};

}  // namespace

bool runs_exactly(const LoweredModel& model) {
  const Cpu cpu = this_cpu();
  return cpu.has_simulated_kernels && std::ranges::all_of(model.ops, [&](const LoweredOp& op) {
           return (op.grid ? are_bytes({op.grid}) : model.is_last(op)) &&
                  std::visit(IsExact(model, op, cpu), op.node.op);
         });
}

}  // namespace qat::onnx_runtime
