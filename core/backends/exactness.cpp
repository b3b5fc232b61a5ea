#include "core/backends/exactness.h"

#include "core/deploy/curve_table.h"
#include "core/backends/onnx_layout.h"

namespace qat {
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

bool sums_exactly(const IntegerModel& model, NodeId id, const Cpu& cpu) {
  const std::optional<QuantizerSpec>& spec = model.placement[id].weights;
  if (!spec || model.nodes[id].biases.is_floating_point()) return false;
  const double product = kLargestCode * spec->scheme.code_max;
  if (cpu.saturates && !model.graph.is_depthwise(id) && 2 * product >= kInt16Limit) return false;
  return product * static_cast<double>(model.graph.fan_in(id)) + bias_limit(32) < kInt32Limit;
}

// QLinearAdd and QLinearMul convert to int32 before they clamp.
bool stays_in_int32(const IntegerModel& model, NodeId id) {
  const Node& node = model.graph[id];
  const auto reach = [](const std::optional<Grid>& grid) {
    return grid ? kLargestCode * grid->scale : 0;
  };
  const std::optional<Grid>& output = model.nodes[id].output;
  double largest = reach(model.operand_grid(id));
  if (node.op == Op::kMultiply) largest *= reach(model.nodes[node.others[0]].output);
  if (node.residual != kNoNode) largest += reach(model.nodes[node.residual].output);
  return !output || largest / output->scale + kLargestCode < kInt32Limit;
}

bool is_exact(const IntegerModel& model, NodeId id, MapSize size, const Cpu& cpu) {
  const Node& node = model.graph[id];
  const std::optional<Grid>& output = model.nodes[id].output;
  if (node.has_weights() && !sums_exactly(model, id, cpu)) return false;
  if ((output || id != model.graph.output()) && !model.runs_on_bytes({output})) return false;
  const bool has_epilogue = node.residual != kNoNode || is_curved(node.activation);
  if (has_epilogue && !model.runs_on_bytes({model.operand_grid(id)})) return false;
  if (const auto table = curve_table(model, id); table && !table->is_clear_of_ties) return false;

  const bool has_gate = model.has_byte_gate(id);
  const bool adds = node.residual != kNoNode || (has_gate && node.activation != Activation::kSilu);
  // QLinearAdd swaps its operands if they are single values, as in a batch of one image.
  if (adds && output && node.channels == 1 && size == MapSize()) return false;
  const bool multiplies = has_gate || node.op == Op::kMultiply;
  return (!adds && !multiplies) || stays_in_int32(model, id);
}

// Float sums depend on their order and curves on the library, so the logits must come from neither.
bool ends_exactly(const IntegerModel& model, const std::vector<MapSize>& sizes) {
  const NodeId id = model.graph.output();
  const Node& node = model.graph[id];
  if (model.nodes[id].output) return true;
  if (is_curved(node.activation)) return node.activation == Activation::kLeakyRelu;
  if (model.nodes[id].inner) return true;
  if (node.has_weights()) return find_head(model.graph, sizes, model.placement.numerics).back();
  if (node.op != Op::kGlobalAveragePool) return node.op != Op::kAveragePool;
  const MapSize input = sizes[node.input];
  return kLargestCode * static_cast<double>(input.height * input.width) < kWholeFloatLimit;
}

}  // namespace

bool runs_exactly(const ModelCard& card, const IntegerModel& model) {
  const Cpu cpu = this_cpu();
  if (!cpu.has_simulated_kernels) return false;
  const std::vector<MapSize> sizes = map_sizes(card);
  for (NodeId id = 0; id < model.graph.size(); ++id) {
    if (!is_exact(model, id, sizes[id], cpu)) return false;
  }
  return ends_exactly(model, sizes);
}

}  // namespace qat
