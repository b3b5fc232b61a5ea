#include "core/io/onnx_import/names.h"
#include "core/io/onnx_import/operators.h"

namespace qat::onnx_import {
namespace {

Value prelu(const Call& call) {
  const View& input = call.view(0);
  const Array& given = call.constant(1);
  const Array slopes = call.for_each_channel(input, given);
  const bool per_channel = given.values.size() > 1;
  return input.onto(call.layers.add(
      {.node = {name_of_module(call.node), {call.layers.select(input)}, op::PRelu{per_channel}},
       .plain_parameters = {(per_channel ? slopes : given).floats()}}));
}

}  // namespace

Operators prelu_operators() { return {{"PRelu", prelu}}; }

}  // namespace qat::onnx_import
