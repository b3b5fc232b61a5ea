#pragma once

#include <string>
#include <vector>

#include "core/deploy/lowered_model.h"
#include "core/io/model_card.h"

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
  QuantizerSpec spec;
  std::vector<Grid> grids;  // One, or one for each output channel.
};

struct OnnxFile {
  std::string bytes;
  std::vector<RangedTensor> activations;
  std::vector<RangedTensor> weights;
};

// Images in, as the card says, and float logits out. The last two styles always take normalized
// floats, since their toolchains quantize the input.
OnnxFile to_onnx(const ModelCard& card, const LoweredModel& model, OnnxStyle style);

}  // namespace qat
