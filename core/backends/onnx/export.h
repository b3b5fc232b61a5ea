#pragma once

#include <bit>
#include <string>
#include <vector>

#include "core/backends/backend.h"

namespace qat {

inline constexpr const char* kOnnxInput = "images";
inline constexpr const char* kOnnxOutput = "logits";

// In the last two, weights are floats that lie on their grids.
enum class OnnxStyle : uint8_t {
  kQdq,
  kFusableQdq,  // In the patterns that ONNX Runtime replaces with its integer kernels.
  kPlain,       // For toolchains that take the ranges from a file of their own.
  kClips,       // Each range is a Clip node, as TIDL reads them.
};

// A tensor of a plain or clipped file that the toolchain must quantize.
struct RangedTensor {
  std::string name;
  std::vector<Grid> grids;  // One, or one for each output channel.

  [[nodiscard]] int bits() const {
    return std::bit_width(static_cast<uint64_t>(grids.front().code_max - grids.front().code_min));
  }
};

struct OnnxFile {
  std::string bytes;
  std::vector<RangedTensor> activations;
  // What a ReLU reads, and gates. A toolchain that fuses those operators has no use for these.
  std::vector<RangedTensor> within_activations;
  std::vector<RangedTensor> weights;
  std::vector<RangedTensor> biases;   // Those that are integers.
  std::vector<std::string> products;  // The nodes that multiply codes by weights.
};

// Images in, as the card says, and float logits out. The last two styles always take normalized
// floats, since their toolchains quantize the input.
OnnxFile to_onnx(const ModelCard& card, const LoweredModel& model, OnnxStyle style);

// The outputs of the QDQ file's QuantizeLinear nodes, from those of the operations.
Trace onnx_trace(const LoweredModel& model, const std::vector<at::Tensor>& outputs);

}  // namespace qat
