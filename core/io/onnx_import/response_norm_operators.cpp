#include "core/io/onnx_import/operators.h"

namespace qat::onnx_import {
namespace {

Value response_norm(const Call& call) {
  const View& input = call.view(0);
  require(input.is_nchw(), "reads what is not N x C x H x W");
  constexpr op::ResponseNorm kUsual;
  const op::ResponseNorm norm = {call.integer("size", 0), call.number("alpha", kUsual.alpha),
                                 call.number("beta", kUsual.beta),
                                 call.number("bias", kUsual.bias)};
  return input.onto(call.layers.add({.node = {.inputs = {call.layers.select(input)}, .op = norm}}));
}

}  // namespace

Operators response_norm_operators() { return {{"LRN", response_norm}}; }

}  // namespace qat::onnx_import
