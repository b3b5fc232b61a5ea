// What the float parts of a transformer become.

#include <ATen/ops/full.h>

#include "core/backends/tflite/translation.h"

namespace qat::tflite {
namespace {

at::Tensor number(double value) { return at::full({1}, value, at::kFloat); }

}  // namespace

ValueId Translator::dequantized(ValueId input) {
  if (!grid_of(file_[input])) return input;
  return file_.call(Code::Dequantize, {input},
                    file_.activation(file_[input].name + ".real", shape_of(file_[input]), {}));
}

// The result has the shape of `a`.
ValueId Translator::float_call(Code code, const char* suffix, ValueId a, ValueId b) {
  const ValueId output = file_.activation(name(suffix), shape_of(file_[a]), {});
  if (code == Code::Mul) return file_.call(code, {a, b}, output, MulOptionsT());
  if (code == Code::Sub) return file_.call(code, {a, b}, output, SubOptionsT());
  return file_.call(code, {a, b}, output, AddOptionsT());
}

ValueId Translator::parameter(size_t index, const Shape& shape) {
  return file_.constant(model_.integers.graph.parameters(op_.source).at(index).name,
                        own_node().plain_parameters.at(index).view(shape));
}

ValueId Translator::float_affine(ValueId input, ValueId output, Clamp clamp, float factor,
                                 float shift) {
  if (factor != 1) {
    input =
        float_call(Code::Mul, ".scaled", input, file_.constant(name(".factor"), number(factor)));
  }
  return file_.call(Code::Add, {input, file_.constant(name(".shift"), number(shift))}, output,
                    AddOptionsT{.clamp = clamp});
}

ValueId Translator::float_activation(ValueId input, const Nonlinearity& nonlinearity) {
  const Activation activation = nonlinearity.activation;
  const auto step = [&] { return inner(".gate", own_shape(), {}); };
  const auto times = [&](ValueId a, ValueId b) {
    return file_.call(Code::Mul, {a, b}, own_output(), MulOptionsT());
  };
  if (is_gelu(activation)) {
    const ValueId result =
        file_.call(Code::Gelu, {input}, nonlinearity.rescales ? step() : own_output(),
                   GeluOptionsT{.uses_tanh = activation == Activation::kGelu});
    if (!nonlinearity.rescales) return result;
    return times(result, file_.constant(name(kOutputScaleSuffix), own_node().output_scales));
  }
  if (activation == Activation::kHardSigmoid) {
    return times(float_affine(input, step(), Clamp::kRelu6, 1, 3),
                 file_.constant(name(".sixth"), number(1.0 / 6)));
  }
  if (activation == Activation::kSilu)
    return times(input, file_.call(Code::Logistic, {input}, step()));
  if (activation == Activation::kLeakyRelu) return with_slopes(input, number(nonlinearity.leak));
  if (activation == Activation::kHardSwish)
    return file_.call(Code::HardSwish, {input}, own_output());
  return file_.call(activation == Activation::kTanh ? Code::Tanh : Code::Logistic, {input},
                    own_output());
}

// LiteRT has no product from codes to floats. This one rounds each token anew, on a grid of the
// token's own that is no coarser than the trained one, and then multiplies integers.
ValueId Translator::linear_on_rounded_floats() {
  const IntegerNode& layer = own_node();
  return file_.call(
      Code::FullyConnected,
      {inputs_[0], file_.codes(name(".weight"), layer.weights.flatten(1), layer.weight_scales),
       file_.constant(name(".bias"), real_biases(model_, op_))},
      own_output(),
      LinearOptionsT{.clamp = own_clamp(), .keeps_axes = true, .centres_input = true});
}

ValueId Translator::write(const op::LayerNorm& norm) {
  const TensorShape column = {1, own_shape().height, own_shape().width};
  const auto mean_of = [&](ValueId map, const char* suffix) {
    return file_.call(Code::Mean, {map, file_.integers(name(".axis"), {3})},
                      inner(suffix, column, {}), MeanOptionsT{.keeps_axes = true});
  };
  const ValueId centred =
      float_call(Code::Sub, ".centred", inputs_[0], mean_of(inputs_[0], ".mean"));
  ValueId spread = mean_of(float_call(Code::Mul, ".squares", centred, centred), ".variance");
  spread = float_call(Code::Add, ".raised", spread, file_.constant(name(".eps"), number(norm.eps)));
  spread = file_.call(Code::Rsqrt, {spread}, inner(".reciprocal", column, {}));
  ValueId value = float_call(Code::Mul, ".normalized", centred, spread);
  value = float_call(Code::Mul, ".scaled", value, parameter(0, {-1}));
  return file_.call(Code::Add, {value, parameter(1, {-1})}, own_output(), AddOptionsT());
}

ValueId Translator::write(const op::Attention& attention) {
  const int64_t tokens = own_shape().pixels();
  const int64_t width = own_shape().channels / attention.heads;
  const Shape by_token = {1, tokens, attention.heads, width};
  const Shape by_head = {1, attention.heads, tokens, width};
  const auto turned = [&](ValueId value, const Shape& shape) {
    return file_.call(Code::Transpose, {value, file_.integers(name(".order"), {0, 2, 1, 3})},
                      file_.activation(name(".turned"), shape, {}));
  };
  const auto part = [&](int index) {
    const ValueId whole = inputs_.size() > 1 ? inputs_[index]
                                             : slice(inputs_[0], 3, index * own_shape().channels,
                                                     inner(".third", own_shape(), {}));
    return turned(reshaped(whole, by_token), by_head);
  };
  const Shape square = {1, attention.heads, tokens, tokens};
  const ValueId queries = float_call(Code::Mul, ".queries", part(0),
                                     file_.constant(name(".scale"), number(attention.scale)));
  ValueId value = file_.call(Code::BatchMatMul, {queries, part(1)},
                             file_.activation(name(".scores"), square, {}),
                             MatMulOptionsT{.turns_second = true});
  value = file_.call(Code::Softmax, {value}, file_.activation(name(".softmax"), square, {}),
                     SoftmaxOptionsT{.factor = 1});
  if (const std::optional<Grid>& grid = own_node().inner) {
    value = dequantized(file_.call(Code::Quantize, {value},
                                   file_.activation(name(".probabilities"), square, grid)));
  }
  value = file_.call(Code::BatchMatMul, {value, part(2)},
                     file_.activation(name(".mixed"), by_head, {}), MatMulOptionsT());
  return reshaped(turned(value, by_token), nhwc(own_shape()));
}

ValueId Translator::write(const op::ClassTokens& tokens) {
  const TensorShape map = map_of(inputs_[0]);
  return file_.call(Code::Concatenation,
                    {parameter(0, {1, 1, tokens.count, map.channels}),
                     reshaped(inputs_[0], {1, 1, map.pixels(), map.channels})},
                    own_output(), ConcatOptionsT{.axis = 2});
}

ValueId Translator::write(const op::Positions& /*positions*/) {
  const Shape shape = nhwc(own_shape());
  return file_.call(Code::Add, {reshaped(inputs_[0], shape), parameter(0, shape)}, own_output(),
                    AddOptionsT());
}

ValueId Translator::write(const op::LayerScale& /*scale*/) {
  return file_.call(Code::Mul, {inputs_[0], parameter(0, {-1})}, own_output(), MulOptionsT());
}

// The app rounds the input, and require_runnable() refuses the other.
ValueId Translator::write(const op::Input& /*input*/) {
  throw std::logic_error(name(" is an input"));
}
ValueId Translator::write(const op::ResponseNorm& /*norm*/) {
  throw std::logic_error(name(" has no operator"));
}

}  // namespace qat::tflite
