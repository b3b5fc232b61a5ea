#pragma once

// How lowered operations are computed. Their inputs and outputs are NHWC floats that hold steps,
// which are codes less their zero point, or real values where there is no grid.

#include <functional>
#include <span>

#include "core/deploy/lowered_model.h"

namespace qat {

// One operation, ready to run on a device. It refers to nothing in the model that it was made from.
using Routine = std::function<at::Tensor(std::span<const at::Tensor> inputs)>;
using Arithmetic = std::function<Routine(const LoweredModel&, const LoweredOp&, at::Device)>;

// Sums of products are exact, and each result is rounded once, with the target's tie-break. An
// operator that has no integer form runs in float, between its input's grid and its own.
Routine exact_routine(const LoweredModel& model, const LoweredOp& op, at::Device device);

// That float form alone: from the inputs' steps to the real result, before any rounding.
Routine float_routine(const LoweredModel& model, const LoweredOp& op, at::Device device);

// The real value of a stored 1.
inline float unit_of(const std::optional<Grid>& grid) { return grid ? grid->scale : 1.0F; }

// Unrounded.
at::Tensor in_steps(const at::Tensor& real, const Grid& grid);
// The steps of `real`, or `real` itself if there is no grid.
at::Tensor quantized(const at::Tensor& real, const std::optional<Grid>& grid, Rounding rounding);

}  // namespace qat
