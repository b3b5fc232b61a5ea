#pragma once

// What the operators in nodes/ are made of.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/activation.h"
#include "core/graph/shape.h"

namespace qat {

// All that placement, the engine and the report know of an operator's kind.
struct OpTraits {
  std::string_view name;  // In model files.
  std::string_view type;  // In a recipe's rules.
  // Its output holds only values of its input, and so lies on the same grid.
  bool moves_values = false;
  bool pools = false;
  bool keeps_sign = false;  // Its output is negative only if some input is.
  bool on_tokens = false;   // It sees the pixels as a sequence, of which it knows no neighbours.
  bool attends = false;     // It multiplies its inputs as matrices, with a softmax between.
  // A positive factor on a channel of all its inputs comes out on that channel alone.
  bool passes_factors = false;
};

// A tensor of a model's float state, under its name in a state_dict.
struct Parameter {
  // The first five belong to a layer with Weights, and the fused kernels know where they lie.
  // kBeta is also the bias of such a layer without batch norm. kPlain is never quantized.
  // kOutputScale is that of a Nonlinearity. It is not learned, and a file may leave it out.
  enum class Role : uint8_t {
    kWeights,
    kGamma,
    kBeta,
    kRunningMean,
    kRunningVariance,
    kPlain,
    kOutputScale
  };

  std::string name;
  std::vector<int64_t> shape;
  Role role = Role::kPlain;
  float start = 0;   // Unless it is loaded, or drawn as its layer's WeightInit says.
  float spread = 0;  // The deviation of the normal noise on that.
};

struct Nonlinearity {
  Activation activation = Activation::kNone;
  double leak = 0;  // Leaky ReLU's slope below zero.
  // A GELU's result is multiplied by a factor for each channel, which is 1 until a pass sets it.
  bool rescales = false;
};

inline constexpr const char* kOutputScaleSuffix = ".output_scale";

// For an operator with a Nonlinearity, whose second input is a residual:
//   activation(result + residual)
// Returns `result`. Throws Misfit unless the fused kernels can compute that.
TensorShape with_epilogue(const TensorShape& result, InputShapes inputs,
                          const Nonlinearity& nonlinearity);

enum class WeightInit : uint8_t { kKaimingFanOut, kSmallNormal, kUniformFanIn, kTransformer };

struct BatchNorm {
  std::string name;
  double eps = 1e-5;
  double momentum = 0.1;
};

// Of an operator that multiplies its input by weights that can be quantized, and then applies a
// batch norm or adds a bias.
struct Weights {
  int64_t channels = 0;  // Of the output.
  std::optional<BatchNorm> norm;
  double input_dropout = 0;
  WeightInit init = WeightInit::kKaimingFanOut;

  // The weights come first.
  [[nodiscard]] std::vector<Parameter> parameters(const std::string& layer,
                                                  std::vector<int64_t> shape) const;
};

}  // namespace qat
