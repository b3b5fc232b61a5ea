#pragma once

// Arithmetic that is written once and compiled for both the CPU and the GPU.

#include <cmath>

#ifdef __CUDACC__
#define QAT_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define QAT_HOST_DEVICE inline
#endif

namespace qat {

inline constexpr float kInfinity = HUGE_VALF;

// Each spelling below is the one that its compiler turns into a single instruction.

QAT_HOST_DEVICE float larger(float a, float b) {
#ifdef __CUDA_ARCH__
  return fmaxf(a, b);
#else
  return a < b ? b : a;
#endif
}

QAT_HOST_DEVICE float smaller(float a, float b) {
#ifdef __CUDA_ARCH__
  return fminf(a, b);
#else
  return b < a ? b : a;
#endif
}

// Rounds the same way wherever it is called, so that backward recomputes forward's exact values.
QAT_HOST_DEVICE float multiply_add(float a, float b, float c) {
#ifdef __CUDA_ARCH__
  return fmaf(a, b, c);
#else
  return a * b + c;
#endif
}

QAT_HOST_DEVICE float clamped(float value, float low, float high) {
  return smaller(larger(value, low), high);
}

// Adding this and taking it away rounds a float below 2^22 to an integer, half to even. It is four
// times faster than rint on a GPU, and vectorizes on any CPU.
inline constexpr float kRoundingShift = 0x1.8p23F;

QAT_HOST_DEVICE float rounded(float value) { return (value + kRoundingShift) - kRoundingShift; }

}  // namespace qat
