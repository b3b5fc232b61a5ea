#pragma once

// From lowered operations to a file's operators, for Runtime::kExecuTorch only those of XNNPACK.

#include "core/backends/tflite/builder.h"
#include "core/deploy/lowered_model.h"

namespace qat::tflite {

inline constexpr const char* kInputName = "images";
inline constexpr const char* kOutputName = "logits";

inline bool is_smooth(Activation activation) {
  return activation == Activation::kSigmoid || activation == Activation::kSilu ||
         activation == Activation::kTanh || is_gelu(activation);
}

// The runtimes have no integer form of it.
inline bool is_float_only(const Node& node) {
  const OpTraits& traits = node.traits();
  return traits.on_tokens && !node.has_weights() && !traits.moves_values &&
         !node.is<op::DropPath>();
}

// If not, which only a transformer's may be, it computes in floats between its inputs' grids and
// its own.
bool is_on_codes(const LoweredModel& model, const LoweredOp& op);

// It takes the input's codes, as NHWC for one image, and gives those of the logits.
FileT translate(const LoweredModel& model, Runtime runtime, bool packs_weights = false);
// One operation alone. It takes each of that one's inputs.
FileT translate(const LoweredModel& model, const LoweredOp& op, Runtime runtime);

// How far the last position of a window reaches past the map, as its padding after.
Window as_slid(Window window, const TensorShape& map);
// Whether a pool's divisor is its window's area everywhere.
bool has_one_divisor(const Window& window, const TensorShape& map);
// For one that has not: whether LiteRT's own pool, after any padding that counts, has its windows.
bool fits_own_pool(const Window& window, const TensorShape& map);

// Appends the operators of one operation.
class Translator {
 public:
  Translator(Builder& file, const LoweredModel& model, const LoweredOp& op,
             std::vector<ValueId> inputs, Runtime runtime, bool packs_weights);

  // Returns its output.
  ValueId translate() &&;

 private:
  struct Layer {
    at::Tensor codes;  // In PyTorch's shape, with four axes.
    at::Tensor scales;
    at::Tensor biases;  // In steps of the sums, or real.
    Window window;
    int64_t groups = 1;
    bool two_a_byte = false;
  };

  // In integer_operators.cpp.
  ValueId write(const op::Conv& conv);
  ValueId write(const op::Linear& linear);
  ValueId write(const op::TokenLinear& linear);
  ValueId write(const op::MaxPool& pool);
  ValueId write(const op::GlobalAveragePool& pool);
  ValueId write(const op::AveragePool& pool);
  ValueId write(const op::Pointwise& pointwise);
  ValueId write(const op::Multiply& multiply);
  ValueId write(const op::Concat& concat);
  ValueId write(const op::ChannelSelect& select);
  ValueId write(const op::PRelu& prelu);
  ValueId write(const op::DropPath& drop);
  ValueId write(const op::TokenSelect& select);

  ValueId product(const Window& window, int64_t groups);
  ValueId activated(ValueId input, const Nonlinearity& nonlinearity);
  ValueId with_slopes(ValueId input, const at::Tensor& slopes);
  ValueId hard_gate(ValueId input, ValueId output);

  // In float_operators.cpp.
  ValueId write(const op::LayerNorm& norm);
  ValueId write(const op::Attention& attention);
  ValueId write(const op::ClassTokens& tokens);
  ValueId write(const op::Positions& positions);
  ValueId write(const op::LayerScale& scale);
  ValueId write(const op::Input& input);
  ValueId write(const op::ResponseNorm& norm);

  ValueId dequantized(ValueId input);
  ValueId float_call(Code code, const char* suffix, ValueId a, ValueId b);
  ValueId float_affine(ValueId input, ValueId output, Clamp clamp, float factor, float shift);
  ValueId float_activation(ValueId input, const Nonlinearity& nonlinearity);
  ValueId linear_on_rounded_floats();
  ValueId parameter(size_t index, const Shape& shape);

  // In translation.cpp.
  ValueId reshaped(ValueId input, const Shape& shape);
  ValueId convolve(ValueId input, const Layer& layer, ValueId output, Clamp clamp = Clamp::kNone);
  ValueId affine(ValueId input, ValueId output, Clamp clamp, float factor = 1, float shift = 0);
  ValueId onto_own_grid(ValueId input, const char* suffix);
  std::pair<ValueId, Padding> padded_for(const Window& window, ValueId input, bool with_lowest);
  ValueId pad(const Window& window, ValueId input, bool with_lowest);
  ValueId slice(ValueId input, int axis, int64_t first, ValueId output);

  [[nodiscard]] TensorShape map_of(ValueId id) const;
  [[nodiscard]] Grid grid_at(ValueId id) const;
  [[nodiscard]] bool is_on(ValueId id, const Grid& grid) const;
  [[nodiscard]] const TensorShape& own_shape() const;
  [[nodiscard]] const IntegerNode& own_node() const { return model_.integers.nodes[op_.source]; }
  [[nodiscard]] std::string name(const char* suffix) const { return op_.node.name + suffix; }
  [[nodiscard]] Clamp own_clamp() const;
  ValueId own_output();
  ValueId inner(const char* suffix, const TensorShape& map, const std::optional<Grid>& grid);

  Builder& file_;
  const LoweredModel& model_;
  const LoweredOp& op_;
  std::vector<ValueId> inputs_;
  Runtime runtime_;
  bool packs_weights_;
  std::optional<Grid> grid_;  // Of what write() gives. None if that is in floats.
};

}  // namespace qat::tflite
