#pragma once

// Activations and rounding, as plain ATen calls.

#include <ATen/core/Tensor.h>

#include "core/graph/activation.h"
#include "core/quant/grid.h"

namespace qat::reference {

at::Tensor activate(const at::Tensor& values, Activation activation, double leak);
at::Tensor activation_gradient(const at::Tensor& gradient, const at::Tensor& values,
                               Activation activation, double leak);

at::Tensor round_to_integers(const at::Tensor& values, Rounding rounding);

// The slope of DSQ's soft rounding, at positions in steps. It is 0 beyond lowest..highest.
at::Tensor soft_rounding_slope(const at::Tensor& positions, const at::Tensor& lowest,
                               const at::Tensor& highest);

}  // namespace qat::reference
