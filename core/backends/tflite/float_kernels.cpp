#include <ATen/ops/cat.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/tensor.h>

#include "core/backends/tflite/kernels.h"
#include "core/kernels/reference/activation.h"

namespace qat::tflite {
namespace {

using Operands = std::span<const at::Tensor>;

at::Tensor real_constant(const FileT& file, ValueId id) {
  at::Tensor stored = constant_of(file, id);
  const GridsT* const grids = value_of(file, id).grids.get();
  if (grids == nullptr) return stored;
  return stored.movedim(grids->axis, -1).mul(at::tensor(grids->scales)).movedim(-1, grids->axis);
}

Routine activating(Activation activation) {
  return [activation](Operands x) { return reference::activate(x[0], activation, 0); };
}

// From all of a call's inputs, constants included, to its result before any clamp.
std::optional<std::pair<size_t, Routine>> operands_and_formula(const FileT& file,
                                                               const CallT& call) {
  switch (const Code code = code_of(file, call)) {
    case Code::Dequantize: {
      const ValueId read = call.inputs.at(0);
      const float unit = is_constant(file, read) ? 1 : unit_of(grid_of(value_of(file, read)));
      return {{1, [unit](Operands x) { return unit == 1 ? x[0] : x[0].mul(unit); }}};
    }
    case Code::Quantize:
      return {{1, [grid = grid_of(value_of(file, call.outputs.at(0)))](Operands x) {
                 return quantized(x[0], grid, Rounding::kHalfEven);
               }}};
    case Code::Conv2D:
    case Code::DepthwiseConv2D:
      return {{3, [code, window = window_of(file, call)](Operands x) {
                 const at::Tensor weights =
                     code == Code::Conv2D ? x[1].permute({0, 3, 1, 2}) : x[1].permute({3, 0, 1, 2});
                 return at::conv2d(with_sides(x[0], window, 0).permute({0, 3, 1, 2}), weights, x[2],
                                   {window.height.stride, window.width.stride},
                                   at::IntArrayRef({0, 0}),
                                   {window.height.dilation, window.width.dilation},
                                   x[0].size(3) / std::max<int64_t>(weights.size(1), 1))
                     .permute({0, 2, 3, 1});
               }}};
    case Code::FullyConnected:
      return {{3, [](Operands x) { return at::linear(x[0], x[1], x[2]); }}};
    case Code::Add:
      return {{2, [](Operands x) { return x[0].add(x[1]); }}};
    case Code::Sub:
      return {{2, [](Operands x) { return x[0].sub(x[1]); }}};
    case Code::Mul:
      return {{2, [](Operands x) { return x[0].mul(x[1]); }}};
    case Code::Prelu:
      return {{2, [](Operands x) { return x[0].where(x[0].ge(0), x[0].mul(x[1])); }}};
    case Code::BatchMatMul:
      return {{2, [turns = options_of<MatMulOptionsT>(call).turns_second](Operands x) {
                 return x[0].matmul(turns ? x[1].mT() : x[1]);
               }}};
    case Code::Mean:
      return {{1, [axes = integers_of(file, call.inputs.at(1))](Operands x) {
                 return x[0].mean(axes, true);
               }}};
    case Code::Transpose:
      return {{1, [order = integers_of(file, call.inputs.at(1))](Operands x) {
                 return x[0].permute(order);
               }}};
    case Code::Rsqrt:
      return {{1, [](Operands x) { return x[0].rsqrt(); }}};
    case Code::Softmax:
      return {{1, [](Operands x) { return x[0].softmax(-1); }}};
    case Code::Logistic:
      return {{1, activating(Activation::kSigmoid)}};
    case Code::Tanh:
      return {{1, activating(Activation::kTanh)}};
    case Code::HardSwish:
      return {{1, activating(Activation::kHardSwish)}};
    case Code::Gelu:
      return {{1, activating(gelu_of(call))}};
    case Code::Concatenation:
      return {{1, [axis = options_of<ConcatOptionsT>(call).axis](Operands x) {
                 std::vector<at::Tensor> parts;
                 for (const at::Tensor& part : x)
                   parts.push_back(part.expand({x.back().size(0), -1, -1, -1}));
                 return at::cat(parts, axis);
               }}};
    default:
      return std::nullopt;
  }
}

}  // namespace

Routine float_routine_of(const FileT& file, const CallT& call, at::Device device) {
  const auto is_float = [&](ValueId id) { return value_of(file, id).type == Type::kFloat32; };
  if (!is_float(call.inputs.at(0)) && !is_float(call.outputs.at(0))) return {};
  const auto found = operands_and_formula(file, call);
  if (!found) return {};
  if (call.inputs.size() < found->first) throw std::invalid_argument("an operator lacks an input");
  std::vector<at::Tensor> constants;
  constants.reserve(call.inputs.size());
  for (const ValueId id : call.inputs) {
    constants.push_back(is_constant(file, id) ? real_constant(file, id).to(device) : at::Tensor());
  }
  return
      [constants, formula = found->second, clamp = activation_of(clamp_of(call))](Operands inputs) {
        std::vector<at::Tensor> operands = constants;
        auto next = inputs.begin();
        for (at::Tensor& operand : operands) {
          if (!operand.defined()) operand = *next++;
        }
        return reference::activate(formula(operands), clamp, 0);
      };
}

}  // namespace qat::tflite
