#include "core/io/onnx_import/names.h"
#include "core/io/onnx_import/operators.h"

namespace qat::onnx_import {
namespace {

Value layer_norm(const Call& call) {
  const View& input = call.view(0);
  const size_t rank = input.axes.size();
  const size_t first = position_in(rank, call.integer("axis", -1));
  for (size_t axis = 0; axis < rank; ++axis) {
    require(axis >= first ? input.axes[axis].none() : input.channels.shape[axis] == 1,
            "is not over the channels alone");
  }
  const Array zero = {{}, {0}};
  const op::LayerNorm norm = {call.number("epsilon", 1e-5)};
  // Its other axes are of one pixel here, and need not be for larger images.
  const bool spans_pixels = first + 1 < rank && !call.layers[input.layer].is_pooled;
  return input.onto(call.layers.add(
      {.node = {name_of_module(call.node), {call.layers.select(input)}, norm},
       .plain_parameters =
           {call.for_each_channel(input, call.constant(1)).floats(),
            call.for_each_channel(input, call.has(2) ? call.constant(2) : zero).floats()},
       .needs_exported_size = spans_pixels}));
}

}  // namespace

Operators layer_norm_operators() { return {{"LayerNormalization", layer_norm}}; }

}  // namespace qat::onnx_import
