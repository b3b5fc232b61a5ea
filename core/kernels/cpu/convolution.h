#pragma once

// The three ways to compute a dense convolution. T is float, or int16_t for steps.

#include "core/kernels/cpu/finisher.h"
#include "core/kernels/dense_kernels.h"

namespace qat::cpu {

template <class T>
struct Convolution {
  InstructionSet instructions;
  DenseShape shape;
  const T* input;
  const T* weights;
};

struct GradientTensors {
  const float* of_output;
  float* of_input;  // May be null.
  float* of_weights;
};

// As a product with the matrix of the input's patches, a block at a time.
namespace direct {

template <class T>
void forward(const Convolution<T>& layer, float* output, Finisher& finisher);
template <class T>
void backward(const Convolution<T>& layer, const GradientTensors& gradients);

}  // namespace direct

// 3x3 layers of stride 1 by F(2x2, 3x3), with 4/9 of the multiplications. Its matrices are scaled
// to whole numbers, so sums of steps stay exact.
namespace winograd {

bool is_faster(const DenseShape& shape);

template <class T>
void forward(const Convolution<T>& layer, float* output, Finisher& finisher);
template <class T>
void backward(const Convolution<T>& layer, const GradientTensors& gradients);

}  // namespace winograd

// On the matrix unit. Forward, it multiplies steps as bytes. All else it rounds to bf16.
namespace amx {

// Does nothing, and returns false, for steps of weights that do not fit signed bytes.
template <class T>
bool forward(const Convolution<T>& layer, float* output, Finisher& finisher);
template <class T>
void backward(const Convolution<T>& layer, const GradientTensors& gradients);

}  // namespace amx
}  // namespace qat::cpu
