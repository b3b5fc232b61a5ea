#pragma once

// How lowered operations are computed. Their inputs and outputs are NHWC floats that hold steps,
// which are codes less their zero point, or real values where there is no grid.

#include <functional>
#include <span>

#include "core/deploy/lowered_model.h"

namespace qat {

class Kernels;

// Where a model is simulated. The sums of its products are the same either way.
struct Processor {
  at::Device device = at::kCPU;
  Kernels* kernels = nullptr;  // They must outlive the simulation. Null: libtorch does it all.
};

// One operation, ready to run on a device. It refers to nothing in the model that it was made from.
using Routine = std::function<at::Tensor(std::span<const at::Tensor> inputs)>;
using Arithmetic = std::function<Routine(const LoweredModel&, const LoweredOp&, const Processor&)>;

// Sums of products are exact, and each result is rounded once, with the target's tie-break. An
// operator that has no integer form runs in float, between its input's grid and its own.
Routine exact_routine(const LoweredModel& model, const LoweredOp& op, const Processor& processor);

// That float form alone: from the inputs' steps to the real result, before any rounding.
Routine float_routine(const LoweredModel& model, const LoweredOp& op, const Processor& processor);

// A convolution's exact sums, as floats or doubles. `weights` are steps, in PyTorch's shape.
Routine sums_routine(const op::Conv& conv, const at::Tensor& weights, const Grid& input,
                     const Processor& processor);

// Routines need one. It turns off what may not give exact sums: TF32, and the Winograd and FFT
// convolutions that cuDNN and NNPACK can choose.
class ExactSums {
 public:
  ExactSums();
  ExactSums(const ExactSums&) = delete;
  ExactSums& operator=(const ExactSums&) = delete;
  ~ExactSums();

 private:
  bool tf32_;
  bool cudnn_;
  bool nnpack_;
};

// The real value of a stored 1.
inline float unit_of(const std::optional<Grid>& grid) { return grid ? grid->scale : 1.0F; }

// The entry of `table` for each element. It has 256 along an axis for each of the one or two
// inputs.
Routine lookup_routine(const at::Tensor& table, std::vector<float> zero_points, at::Device device);

// Unrounded.
at::Tensor in_steps(const at::Tensor& real, const Grid& grid);
// The steps of `real`, or `real` itself if there is no grid.
at::Tensor quantized(const at::Tensor& real, const std::optional<Grid>& grid, Rounding rounding);

}  // namespace qat
