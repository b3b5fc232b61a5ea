#include "core/backends/tflite/limits.h"

#include "core/backends/tflite/kernels.h"
#include "core/backends/tflite/translation.h"
#include "core/base/error.h"

namespace qat::tflite {
namespace {

constexpr const char* kOtherTarget = "Use another model, or target: onnxruntime_arm";

bool has_slopes(const Node& node) {
  return node.is<op::PRelu>() || node.activation() == Activation::kLeakyRelu;
}

// What of a node the runtime lacks, or nothing.
std::string_view lack_of(const Graph& graph, NodeId id, Runtime runtime, bool has_floats) {
  const Node& node = graph[id];
  if (node.is<op::ResponseNorm>()) return "local response normalization in integers";
  if (is_float_only(node) && !has_floats) return "integer form of a transformer's operators";
  if (is_gelu(node.activation()) && runtime == Runtime::kMicro) return "GELU";
  if (node.activation() == Activation::kGelu && runtime == Runtime::kExecuTorch)
    return "GELU in its tanh form";
  if (has_slopes(node) && runtime == Runtime::kExecuTorch)
    return "PReLU or exact leaky ReLU on codes";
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
      runtime == Runtime::kLiteRt && std::ranges::any_of(graph.all().ids(), [&](NodeId id) {
        return graph[id].traits().on_tokens;
      });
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
    const bool has_inner =
        (node.has_weights() || node.traits().attends) && node.inner_site() != InnerSite::kNone;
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

}  // namespace qat::tflite
