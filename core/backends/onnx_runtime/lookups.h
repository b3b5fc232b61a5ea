#pragma once

#include "core/backends/onnx_runtime/kernels.h"

namespace qat::onnx_runtime {

// A Rewrite that gives curved activations between byte grids the forms that ONNX Runtime has
// integer kernels for. It has none for hardswish and SiLU, so those become a gate on a grid of its
// own, and a product.
void add_with_lookups(Family family, LoweredModel& model, LoweredOp op);

}  // namespace qat::onnx_runtime
