#pragma once

#include "core/backends/tflite/file.h"
#include "core/deploy/arithmetic.h"

namespace qat::tflite {

// How `runtime` computes a call, from those of its inputs that are no constants. It takes any
// number of images. Throws std::invalid_argument for one that we do not write.
Routine routine_of(const FileT& file, const CallT& call, Runtime runtime,
                   const Processor& processor);

// Likewise for one that computes in floats. Empty for any other, and for those that only move or
// pool values, which routine_of() has for floats too.
Routine float_routine_of(const FileT& file, const CallT& call, at::Device device);

// An NHWC map with the window's padding.
at::Tensor with_sides(const at::Tensor& map, const Window& window, float filler);

// For each of a grid's steps in turn, the result of a sigmoid, tanh or GELU in steps of `output`,
// unrounded and as doubles.
at::Tensor smooth_curve(Activation activation, const Grid& input, const Grid& output);

}  // namespace qat::tflite
