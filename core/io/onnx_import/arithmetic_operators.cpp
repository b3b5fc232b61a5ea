// The operators that work on each value by itself.

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/io/onnx_import/names.h"
#include "core/io/onnx_import/operators.h"
#include "core/io/onnx_import/tokens.h"

namespace qat::onnx_import {
namespace {

using Unary = std::function<double(double)>;
using Binary = std::function<double(double, double)>;

// Exporters write a missing bound as the largest float.
constexpr double kUnbounded = 1e30;

Array mapped(Array array, const Unary& function) {
  std::ranges::transform(array.values, array.values.begin(), function);
  return array;
}

// Integer results are truncated, which is how ONNX divides.
Value folded(const Call& call, const Binary& function) {
  Array result = call.constant(0);
  for (size_t index = 1; index < call.inputs.size(); ++index) {
    const Shape shape = common_shape(result.shape, call.constant(index).shape);
    result = broadcast(result, shape, call.budget);
    std::ranges::transform(result.values,
                           broadcast(call.constant(index), shape, call.budget).values,
                           result.values.begin(), function);
  }
  return result.is_integer ? mapped(result, [](double x) { return std::trunc(x); }) : result;
}

bool is_all_constant(const Call& call) {
  require(call.inputs.size() >= 2, "lacks an input");
  for (size_t index = 0; index < call.inputs.size(); ++index) {
    if (!call.is_constant(index)) return false;
  }
  return true;
}

// `change` makes a layer from another.
View changed(const Call& call, const View& view, const auto& change) {
  return view.onto(change(call.layers.select(view)));
}

// A function that a Graph has only as a part of some activation.
Value foreign(const Call& call, const Unary& function) {
  if (call.is_constant(0)) return mapped(call.constant(0), function);
  return changed(call, call.view(0),
                 [&](NodeId input) { return call.layers.apply_foreign(input, function); });
}

Value activated(const Call& call, Nonlinearity function) {
  if (call.is_constant(0)) return mapped(call.constant(0), std::bind_front(value_at, function));
  return changed(call, call.view(0),
                 [&](NodeId input) { return call.layers.activate(input, function); });
}

template <Activation kActivation>
Value activation(const Call& call) {
  return activated(call, {kActivation});
}

Value gelu(const Call& call) {
  const bool is_exact = call.text("approximate", "none") != "tanh";
  return activated(call, {is_exact ? Activation::kErfGelu : Activation::kGelu});
}

Value leaky_relu(const Call& call) {
  const double leak = call.number("alpha", 0.01);
  require(leak >= 0 && leak <= 1, "has a slope outside 0 to 1");
  return activated(call, {Activation::kLeakyRelu, leak});
}

Value hard_sigmoid(const Call& call) {
  const double scale = 6 * call.number("alpha", 0.2);
  const double shift = 6 * call.number("beta", 0.5) - 3;
  return changed(call, call.view(0), [&](NodeId input) {
    return call.layers.activate(call.layers.scale_and_shift(input, {scale}, {shift}),
                                {Activation::kHardSigmoid});
  });
}

// Any clamp is a ReLU or ReLU6 between two changes of scale, which mostly come to nothing.
View clamped(const Call& call, const View& view, double low, double high) {
  require(low < high, "has an empty range");
  const bool has_low = low > -kUnbounded;
  const bool has_high = high < kUnbounded;
  if (!has_low && !has_high) return view;
  const double origin = has_low ? low : high;
  const double unit = has_low && has_high ? (high - low) / 6 : (has_low ? 1 : -1);
  return changed(call, view, [&](NodeId id) {
    id = call.layers.scale_and_shift(id, {1 / unit}, {-origin / unit});
    id = call.layers.activate(id, {has_low && has_high ? Activation::kRelu6 : Activation::kRelu});
    return call.layers.scale_and_shift(id, {unit}, {origin});
  });
}

Value clip(const Call& call) {
  const double low = call.number("min", -HUGE_VAL, 1);
  const double high = call.number("max", HUGE_VAL, 2);
  if (!call.is_constant(0)) return clamped(call, call.view(0), low, high);
  return mapped(call.constant(0), [&](double x) { return std::min(std::max(x, low), high); });
}

Value extreme(const Call& call) {
  const bool is_max = call.node.type == "Max";
  if (is_all_constant(call)) {
    return folded(call,
                  [&](double a, double b) { return is_max ? std::max(a, b) : std::min(a, b); });
  }
  const size_t map = call.is_constant(0) ? 1 : 0;
  require(call.inputs.size() == 2 && call.is_constant(1 - map), "compares feature maps");
  const double bound = call.number("", 0, 1 - map);
  return clamped(call, call.view(map), is_max ? bound : -HUGE_VAL, is_max ? HUGE_VAL : bound);
}

View scaled(const Call& call, const View& view, const Array& scales, const Array& shifts) {
  return changed(call, view, [&](NodeId input) {
    return call.layers.scale_and_shift(input, call.for_each_channel(view, scales).values,
                                       call.for_each_channel(view, shifts).values,
                                       module_of_bias(call.node));
  });
}

Array scalar(double value) { return {{}, {value}}; }

View summed(const Call& call, const View& first, const View& second) {
  require(is_seen_alike(first, second), "adds maps of different shapes");
  const NodeId other = call.layers.select(second);
  return changed(call, first, [&](NodeId input) {
    const std::optional<NodeId> head = joined_heads(call.layers, input, other);
    return head ? *head : call.layers.sum(input, other);
  });
}

View shifted(const Call& call, const View& view, const Array& shifts) {
  const std::optional<View> positioned = with_positions(call, view, shifts);
  return positioned ? *positioned : scaled(call, view, scalar(1), shifts);
}

Value add(const Call& call) {
  if (is_all_constant(call)) return folded(call, std::plus());
  const size_t map = call.is_constant(0) ? 1 : 0;
  View total = call.view(map);
  for (size_t index = 0; index < call.inputs.size(); ++index) {
    if (index == map) continue;
    total = call.is_constant(index) ? shifted(call, total, call.constant(index))
                                    : summed(call, total, call.view(index));
  }
  return total;
}

// Core ML's and Caffe's converters begin with it.
Value image_scaler(const Call& call) {
  const Array* biases = call.option("bias");
  const Array shifts =
      biases == nullptr ? scalar(0) : reshaped(*biases, {std::ssize(biases->values), 1, 1});
  return scaled(call, call.view(0), scalar(call.number("scale", 1)), shifts);
}

Value negate(const Call& call) {
  if (call.is_constant(0)) return mapped(call.constant(0), std::negate());
  return scaled(call, call.view(0), scalar(-1), scalar(0));
}

Value subtract(const Call& call) {
  if (is_all_constant(call)) return folded(call, std::minus());
  Call part = call;
  part.inputs = {&call.input(1)};
  const Value negated = negate(part);
  part.inputs = {&call.input(0), &negated};
  return add(part);
}

bool can_gate(const View& map, const View& gate) {
  std::vector<Parts> pooled = map.axes;
  for (Parts& parts : pooled) parts &= ~kPixels;
  const bool pixels_fit =
      gate.size == MapSize() ? gate.axes == pooled : gate.size == map.size && gate.axes == map.axes;
  return pixels_fit &&
         (gate.channels.shape == map.channels.shape || gate.channels.values.size() == 1);
}

Value multiply(const Call& call) {
  if (is_all_constant(call)) return folded(call, std::multiplies());
  for (const size_t index : {0, 1}) {
    if (!call.is_constant(index)) continue;
    return scaled(call, call.view(1 - index), call.constant(index), scalar(0));
  }
  const auto operand = [&](size_t index) {
    const auto* expanded = std::get_if<Expanded>(&call.input(index));
    return expanded != nullptr ? &expanded->view : &call.view(index);
  };
  const View* map = operand(0);
  const View* gate = operand(1);
  // Small images can leave both at 1x1, and the choice must hold for larger ones too.
  if (!can_gate(*map, *gate) || (call.layers[map->layer].is_pooled && can_gate(*gate, *map))) {
    std::swap(map, gate);
  }
  require(can_gate(*map, *gate) &&
              common_shape(shape_of(call.input(0)), shape_of(call.input(1))) == map->shape(),
          "multiplies maps of different shapes");
  const NodeId factor = call.layers.select(*gate);
  return changed(call, *map, [&](NodeId input) { return call.layers.product(input, factor); });
}

Value divide(const Call& call) {
  if (is_all_constant(call)) return folded(call, std::divides());
  require(call.is_constant(1), "divides by a feature map");
  return scaled(call, call.view(0), mapped(call.constant(1), [](double x) { return 1 / x; }),
                scalar(0));
}

Value power(const Call& call) {
  const double exponent = call.number("", 1, 1);
  return foreign(call, [&](double x) { return std::pow(x, exponent); });
}

Value modulo(const Call& call) {
  const bool follows_dividend = call.integer("fmod", 0) != 0;
  return folded(call, [&](double a, double b) {
    return follows_dividend ? std::fmod(a, b) : a - b * std::floor(a / b);
  });
}

Value where(const Call& call) {
  require(call.is_constant(0) && call.is_constant(1) && call.is_constant(2),
          "chooses between feature maps");
  const Shape shape = common_shape(common_shape(call.constant(0).shape, call.constant(1).shape),
                                   call.constant(2).shape);
  const auto operand = [&](size_t index) {
    return broadcast(call.constant(index), shape, call.budget);
  };
  const Array conditions = operand(0);
  const Array otherwise = operand(2);
  Array result = operand(1);
  for (size_t index = 0; index < result.values.size(); ++index) {
    if (conditions.values[index] == 0) result.values[index] = otherwise.values[index];
  }
  return result;
}

template <double (*kFunction)(double)>
Value function(const Call& call) {
  return foreign(call, kFunction);
}

template <class Comparison>
Value comparison(const Call& call) {
  require(is_all_constant(call), "compares feature maps");
  return folded(call, Comparison());
}

double reciprocal(double x) { return 1 / x; }
double logical_not(double x) { return x == 0 ? 1 : 0; }

}  // namespace

Operators arithmetic_operators() {
  return {{"Add", add},
          {"Ceil", function<std::ceil>},
          {"Clip", clip},
          {"Div", divide},
          {"Equal", comparison<std::equal_to<>>},
          {"Erf", function<std::erf>},
          {"Floor", function<std::floor>},
          {"Gelu", gelu},
          {"Greater", comparison<std::greater<>>},
          {"GreaterOrEqual", comparison<std::greater_equal<>>},
          {"HardSigmoid", hard_sigmoid},
          {"HardSwish", activation<Activation::kHardSwish>},
          {"ImageScaler", image_scaler},
          {"LeakyRelu", leaky_relu},
          {"Less", comparison<std::less<>>},
          {"Max", extreme},
          {"Min", extreme},
          {"Mod", modulo},
          {"Mul", multiply},
          {"Neg", negate},
          {"Not", function<logical_not>},
          {"Pow", power},
          {"Reciprocal", function<reciprocal>},
          {"Relu", activation<Activation::kRelu>},
          {"Sigmoid", activation<Activation::kSigmoid>},
          {"Sqrt", function<std::sqrt>},
          {"Sub", subtract},
          {"Sum", add},
          {"Tanh", activation<Activation::kTanh>},
          {"Where", where}};
}

}  // namespace qat::onnx_import
