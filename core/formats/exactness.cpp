#include "core/formats/exactness.h"

#include "core/formats/onnx_import/map_size.h"

namespace qat {
namespace {

using onnx_import::MapSize;

constexpr double kLargestCode = 255;
constexpr double kInt16Limit = 0x1p15;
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
  const std::optional<Coding>& coding = model.placement[id].weights;
  if (!coding || model.nodes[id].biases.is_floating_point()) return false;
  const double product = kLargestCode * coding->scheme.code_max;
  if (cpu.saturates && !model.graph.is_depthwise(id) && 2 * product >= kInt16Limit) return false;
  return product * static_cast<double>(model.graph.fan_in(id)) + bias_limit(32) < kInt32Limit;
}

bool is_exact(const IntegerModel& model, NodeId id, MapSize size, const Cpu& cpu) {
  const Node& node = model.graph[id];
  const IntegerNode& integers = model.nodes[id];
  if (node.has_weights() && !sums_exactly(model, id, cpu)) return false;
  const bool has_epilogue = node.residual != kNoNode || is_curved(node.activation);
  if (has_epilogue && !model.runs_on_bytes({model.operand_grid(id)})) return false;
  if (node.op == Op::kAveragePool || node.activation > Activation::kHardSigmoid) return false;
  if (has_epilogue && node.channels == 1 && size == MapSize()) return false;
  if (integers.output) return model.runs_on_bytes({integers.output});
  return id == model.graph.output() && node.op == Op::kLinear && !has_epilogue;
}

}  // namespace

bool runs_exactly(const ModelCard& card, const IntegerModel& model) {
  const Cpu cpu = this_cpu();
  if (!cpu.has_simulated_kernels) return false;
  const int64_t side = card.preprocessing.image_size;
  const std::vector<MapSize> sizes = onnx_import::map_sizes(model.graph, {side, side});
  for (NodeId id = 0; id < model.graph.size(); ++id) {
    if (!is_exact(model, id, sizes.at(id), cpu)) return false;
  }
  return true;
}

}  // namespace qat
