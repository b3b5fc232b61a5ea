#include "core/backends/tflite/limits.h"


#include "core/backends/tflite/kernels.h"
#include "core/backends/tflite/translation.h"
#include "core/base/error.h"

namespace qat::tflite {
namespace {

constexpr float kMostStepsForOne = 128;  // Of an output, for one of a sum. XNNPACK takes under 256.
constexpr double kNearTie = 5e-4;  // In steps.
// Try n widens a scale by n * n times this.
constexpr float kLeastWidening = 0x1p-18F;
constexpr int kTries = 24;

constexpr const char* kOtherTarget = "Use another model, or target: onnxruntime_arm";

bool is_smooth(Activation activation) {
  return activation == Activation::kSigmoid || activation == Activation::kSilu ||
         activation == Activation::kTanh || is_gelu(activation);
}

bool has_slopes(const Node& node) {
  return node.is<op::PRelu>() || node.activation() == Activation::kLeakyRelu;
}

// What of a node the runtime lacks, or nothing.
std::string_view lack_of(const Graph& graph, NodeId id, Runtime runtime, bool has_floats) {
  const Node& node = graph[id];
  const OpTraits& traits = node.traits();
  if (node.is<op::ResponseNorm>()) return "local response normalization in integers";
  if (traits.on_tokens && !node.has_weights() && !traits.moves_values && !node.is<op::DropPath>() && !has_floats)
    return "integer form of a transformer's operators";
  if (is_gelu(node.activation()) && runtime == Runtime::kMicro) return "GELU";
  if (node.activation() == Activation::kGelu && runtime == Runtime::kExecuTorch)
    return "GELU in its tanh form";
  if (has_slopes(node) && runtime == Runtime::kExecuTorch) return "PReLU or exact leaky ReLU on codes";
  if (const auto* pool = std::get_if<op::MaxPool>(&node.op); pool && pool->window.is_dilated())
    return "dilated pool";
  const auto* pool = std::get_if<op::AveragePool>(&node.op);
  if (pool == nullptr || has_one_divisor(pool->window, graph.shape(node.input()))) return {};
  if (runtime != Runtime::kExecuTorch && fits_own_pool(pool->window, graph.shape(node.input())))
    return {};
  return "average pool that leaves out such padding";
}

int input_bits(const Placement& placement) {
  const int quantizer = placement[0].output;
  return quantizer == kNoQuantizer ? kFloatBits : placement.quantizers[quantizer].spec.bits;
}

void set_grid(LoweredModel& model, int quantizer, const Grid& grid) {
  for (LoweredOp& op : model.ops) {
    if (op.quantizer == quantizer) op.grid = grid;
  }
}

// The real value of one step of what an operation rounds, or of the largest such step.
float unit_of_sums(const LoweredModel& model, const LoweredOp& op) {
  const float first = unit_of(model.input_grid(op));
  if (op.node.has_weights())
    return first * model.integers.nodes[op.source].weight_scales.max().item<float>();
  if (op.node.is<op::Multiply>()) return first * unit_of(model.input_grid(op, 1));
  float largest = first;
  for (const OpId read : op.node.inputs) largest = std::max(largest, unit_of(model.ops[read].grid));
  return largest;
}

bool has_ties(const LoweredOp& op, const Grid& input) {
  const Activation activation = op.node.activation();
  at::Tensor steps;
  if (is_gelu(activation)) {
    steps = smooth_curve(activation, input, op.grid.value_or(Grid()));
  } else {
    steps = activation == Activation::kTanh ? smooth_curve(activation, input, kTanhGrid)
                                            : smooth_curve(Activation::kSigmoid, input, kSigmoidGrid);
  }
  return !steps.add(kNearTie).round_().equal(steps.sub(kNearTie).round_());
}

}  // namespace

GridConstraints constraints_of(const Graph& graph, const Target& target) {
  GridConstraints constraints = usual_constraints(graph, target);
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Activation activation = graph[id].activation();
    if (activation == Activation::kSigmoid) constraints[id].fix_to(kSigmoidGrid);
    if (activation == Activation::kTanh) constraints[id].fix_to(kTanhGrid);
  }
  return constraints;
}

void require_runnable(const Graph& graph, const Placement& placement, Runtime runtime) {
  const bool has_floats =
      runtime == Runtime::kLiteRt &&
      std::ranges::any_of(graph.all().ids(), [&](NodeId id) { return graph[id].traits().on_tokens; });
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (const std::string_view lack = lack_of(graph, id, runtime, has_floats); !lack.empty()) {
      throw InputError("layer '{}': this target has no {}. {}", graph[id].name, lack, kOtherTarget);
    }
  }
  const int bits = has_floats ? 8 : input_bits(placement);
  const auto fits = [&](int quantizer) {
    if (quantizer == kNoQuantizer) return has_floats;
    const QuantizerSpec& spec = placement.quantizers[quantizer].spec;
    return spec.bits == bits && (bits == 8 || (bits == 16 && spec.scheme.symmetric));
  };
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const NodePlacement& placed = placement[id];
    const bool has_inner = (node.has_weights() || node.traits().attends) && node.inner_site() != InnerSite::kNone;
    if (!fits(placed.output) || (has_inner && !fits(placed.inner)) ||
        (node.has_weights() && !placed.weights)) {
      throw InputError(
          "layer '{}': this target has no float layers, and activations of 8 bits throughout{}. "
          "Remove what excludes it or gives it other bits",
          node.name, runtime == Runtime::kMicro ? ", or symmetric ones of 16" : "");
    }
    if (bits > 8 && (is_smooth(node.activation()) || has_slopes(node))) {
      throw InputError("layer '{}': at 16 bits, this target has no such activation. Use 8 bits",
                       node.name);
    }
  }
}

void widen_dead_grids(LoweredModel& model) {
  for (const LoweredOp& op : model.ops) {
    if (!op.grid || !is_on_codes(model, op)) continue;
    Grid grid = *op.grid;
    grid.scale = unit_of_sums(model, op) / kMostStepsForOne;
    if (grid.scale <= op.grid->scale || model.integers.placement.quantizers[op.quantizer].spans_bounds) continue;
    // Integer biases count in steps of the old grid.
    for (const LoweredOp& reader : model.ops) {
      if (reader.node.has_weights() && model.ops[reader.node.input()].quantizer == op.quantizer)
        model.integers.nodes[reader.source].biases = real_biases(model, reader);
    }
    set_grid(model, op.quantizer, grid);
  }
}

// From the last on, since one's result may be what a later one reads.
void clear_ties(LoweredModel& model) {
  const std::vector<ActivationQuantizer>& quantizers = model.integers.placement.quantizers;
  std::map<int, std::vector<const LoweredOp*>, std::greater<>> readers;
  for (const LoweredOp& op : model.ops) {
    if (!is_smooth(op.node.activation()) || !is_on_codes(model, op)) continue;
    const int read = model.ops[op.node.input()].quantizer;
    if (read != kNoQuantizer && !quantizers[read].spans_bounds) readers[read].push_back(&op);
  }
  for (const auto& [quantizer, ops] : readers) {
    const Grid first = model.input_grid(*ops.front()).value_or(Grid());
    for (int n = 0; n < kTries; ++n) {
      Grid grid = first;
      grid.scale *= 1 + static_cast<float>(n * n) * kLeastWidening;
      if (std::ranges::any_of(ops, [&](const LoweredOp* op) { return has_ties(*op, grid); })) continue;
      set_grid(model, quantizer, grid);
      break;
    }
  }
}

}  // namespace qat::tflite
