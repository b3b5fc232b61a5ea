#pragma once

// What the kernels that go over an epilogue's tensors share.

#include "core/kernels/arithmetic/elements.h"
#include "core/kernels/cuda/context.cuh"
#include "core/kernels/cuda/tiling.cuh"

namespace qat::gpu {

// With two blocks on a processor, these depths keep about 32 KB of loads in flight on it, which is
// what it takes to fill an H100's memory bus.
inline constexpr int kMinBlocks = 2;
template <int kInputs>
inline constexpr int kDepthFor = kInputs <= 2 ? 4 : 2;

template <class P, int kCount>
struct Packs {
  P of[kCount];
};

// gain * convolution + shift, for the stored convolution.
template <int kWidth>
struct Affine {
  Floats<kWidth> gain;
  Floats<kWidth> shift;

  __device__ __forceinline__ Affine(const Epilogue& epilogue, const Place<kWidth>& place)
      : gain(place.channels(epilogue.arrays.gain + epilogue.first_channel,
                            unit_of(epilogue.input_grid))),
        shift(place.channels(epilogue.arrays.shift + epilogue.first_channel)) {}

  __device__ __forceinline__ float operator()(int i, float stored) const {
    return multiply_add(stored, gain[i], shift[i]);
  }
};

// ElementMath's second operands: a pack of the residual, or the channels' output scales.
template <Form kForm, int kWidth>
struct Seconds {
  Floats<kWidth> scales = {};

  __device__ __forceinline__ Seconds(const Epilogue& epilogue, const Place<kWidth>& place) {
    if constexpr (ElementMath<kForm>::kScaled) {
      scales = place.channels(epilogue.arrays.output_scale + epilogue.first_channel);
    }
  }

  template <class P>
  __device__ __forceinline__ Floats<kWidth> operator()(const P& residual) const {
    return ElementMath<kForm>::kScaled ? scales : residual.floats();
  }
};

// Launches a kernel over the epilogue's matrix, and returns its grid.
template <auto kKernel, int kWidth, class... Arguments>
dim3 sweep(const Context& context, const Epilogue& epilogue, const Arguments&... arguments) {
  const Tiling tiling(epilogue.rows, epilogue.channels / kWidth);
  const dim3 grid = tiling.grid(resident_blocks<kKernel>(), kDepthFor<1>);
  launch(kKernel, grid, context.stream(), tiling, arguments...);
  return grid;
}

}  // namespace qat::gpu
