#pragma once

// Exporters spell one activation in many ways: SiLU as two nodes, GELU as five to nine, hardswish
// as one to four. So a chain of pointwise nodes is recognized by its values, not by its shape.

#include <array>
#include <optional>

#include "core/graph/op_parts.h"

namespace qat::onnx_import {

// A function's values at fixed points, on both sides of every bend of the known activations.
using Curve = std::array<double, 41>;

double value_at(const Nonlinearity& function, double x);

// The points themselves.
const Curve& identity_curve();

std::optional<Nonlinearity> recognize(const Curve& curve);

}  // namespace qat::onnx_import
