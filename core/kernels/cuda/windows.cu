#include "core/kernels/cuda/strip.cuh"
#include "core/kernels/cuda/windows.cuh"

namespace qat::gpu {
namespace {

using Values = Floats<kStripWidth>;
template <class T>
using StripPack = Pack<T, kStripWidth>;

// One byte a channel.
struct Positions {
  uint32_t bytes;

  static __device__ __forceinline__ Positions load(const void* tensor, uint32_t index) {
    return {static_cast<const uint32_t*>(tensor)[index]};
  }
};

template <class T>
__device__ __forceinline__ void load_weights(const void* weights, uint32_t pack,
                                             Values (&taps)[kTaps]) {
#pragma unroll
  for (int part = 0; part < kTaps; ++part) {
    const Values values = StripPack<T>::load(weights, pack * kTaps + part).floats();
#pragma unroll
    for (int i = 0; i < kStripWidth; ++i) {
      const int position = part * kStripWidth + i;
      taps[position % kTaps][position / kTaps] = values[i];
    }
  }
}

__device__ __forceinline__ void add_product(Values& sum, const Values& a, const Values& b) {
#pragma unroll
  for (int i = 0; i < kStripWidth; ++i) sum[i] = multiply_add(a[i], b[i], sum[i]);
}

template <class T, class S>
__global__ void __launch_bounds__(kThreads, sizeof(T) == 2 ? 2 : 1)
    depthwise_forward(S strips, const void* input, const void* weights, void* output) {
  const Place<kStripWidth> place(strips.tiling);
  Values taps[kTaps];
  load_weights<T>(weights, place.pack(), taps);
  strips.each(place, [&](const Patch& inputs, const Patch& outputs) {
    StripPack<T> window[S::kWindowRows][3];
    inputs.load(input, -1, window);
#pragma unroll
    for (int row = 0; row < S::kRows; ++row) {
      Values sum = {};
#pragma unroll
      for (int tap = 0; tap < kTaps; ++tap) {
        add_product(sum, window[S::kStride * row + tap / 3][tap % 3].floats(), taps[tap]);
      }
      if (outputs.has(row, 0)) StripPack<T>::store(output, outputs.index(row, 0), sum);
    }
  });
}

// An input meets the same outputs in both gradients, so one pass computes them together.
template <class T, class S>
__global__ void __launch_bounds__(kThreads, 1)
    depthwise_gradients(S strips, const void* input, const void* weights, const void* gradient,
                        void* input_gradient, float* partials) {
  const Place<kStripWidth> place(strips.tiling);
  Values taps[kTaps];
  load_weights<T>(weights, place.pack(), taps);
  Values tap_gradients[kTaps] = {};
  strips.each(place, [&](const Patch& inputs, const Patch& outputs) {
    StripPack<T> reached[S::kReachedRows][S::kReachedColumns];
    StripPack<T> owned[S::kStride * S::kRows][S::kStride];
    outputs.load(gradient, S::kFirstReached, reached);
    inputs.load(input, 0, owned);
#pragma unroll
    for (int i = 0; i < S::kStride * S::kRows * S::kStride; ++i) {
      const int row = i / S::kStride;
      const int column = i % S::kStride;
      const Values value = owned[row][column].floats();
      Values sum = {};
      S::each_window_over(row, column, [&](int tap, int down, int across) {
        const Values incoming = reached[down][across].floats();
        add_product(sum, incoming, taps[tap]);
        add_product(tap_gradients[tap], incoming, value);
      });
      if (inputs.has(row, column)) {
        StripPack<T>::store(input_gradient, inputs.index(row, column), sum);
      }
    }
  });
  place.store_sums(tap_gradients, partials);
}

// From partials[blocks][9][channels] to channels x 9. A block takes 32 sums, and its warps share
// the partials.
template <class T>
__global__ void __launch_bounds__(kThreads)
    depthwise_finish(const float* partials, int blocks, int channels, void* weight_gradient) {
  __shared__ float shared[kWarps][kWarpLanes];
  const auto lane = static_cast<int>(threadIdx.x % kWarpLanes);
  const auto warp = static_cast<int>(threadIdx.x / kWarpLanes);
  const int index = static_cast<int>(blockIdx.x) * kWarpLanes + lane;
  const int count = kTaps * channels;
  float sum = 0;
#pragma unroll 4
  for (int block = warp; block < blocks && index < count; block += kWarps) {
    sum += partials[block * count + index];
  }
  shared[warp][lane] = sum;
  __syncthreads();
  if (warp > 0 || index >= count) return;
#pragma unroll
  for (int other = 1; other < kWarps; ++other) sum += shared[other][lane];
  static_cast<T*>(weight_gradient)[index % channels * kTaps + index / channels] = T(sum);
}

template <class T, class S>
__global__ void __launch_bounds__(kThreads, 2)
    pool_forward(S strips, const void* input, void* output, uint32_t* positions) {
  strips.each(Place<kStripWidth>(strips.tiling), [&](const Patch& inputs, const Patch& outputs) {
    StripPack<T> window[S::kWindowRows][3];
    inputs.load(input, -1, window);
#pragma unroll
    for (int row = 0; row < S::kRows; ++row) {
      Values largest = {{-kInfinity, -kInfinity, -kInfinity, -kInfinity}};
      uint32_t found[kStripWidth] = {};
#pragma unroll
      for (int tap = 0; tap < kTaps; ++tap) {
        const int down = S::kStride * row + tap / 3;
        const Values values = window[down][tap % 3].floats();
        const bool inside = inputs.has(down - 1, tap % 3 - 1);
#pragma unroll
        for (int i = 0; i < kStripWidth; ++i) {
          const bool wins = inside && values[i] > largest[i];
          largest[i] = wins ? values[i] : largest[i];
          found[i] = wins ? static_cast<uint32_t>(tap) << (8 * i) : found[i];
        }
      }
      if (!outputs.has(row, 0)) continue;
      StripPack<T>::store(output, outputs.index(row, 0), largest);
      positions[outputs.index(row, 0)] = found[0] | found[1] | found[2] | found[3];
    }
  });
}

template <class T, class S>
__global__ void __launch_bounds__(kThreads, 2)
    pool_gradient(S strips, const void* gradient, const void* positions, void* input_gradient) {
  strips.each(Place<kStripWidth>(strips.tiling), [&](const Patch& inputs, const Patch& outputs) {
    StripPack<T> reached[S::kReachedRows][S::kReachedColumns];
    Positions found[S::kReachedRows][S::kReachedColumns];
    outputs.load(gradient, S::kFirstReached, reached);
    outputs.load(positions, S::kFirstReached, found);
#pragma unroll
    for (int owned = 0; owned < S::kStride * S::kRows * S::kStride; ++owned) {
      const int row = owned / S::kStride;
      const int column = owned % S::kStride;
      Values sum = {};
      S::each_window_over(row, column, [&](int tap, int down, int across) {
        const Values incoming = reached[down][across].floats();
#pragma unroll
        for (int i = 0; i < kStripWidth; ++i) {
          const uint32_t position = found[down][across].bytes >> (8 * i) & 0xffU;
          sum[i] += position == static_cast<uint32_t>(tap) ? incoming[i] : 0.0F;
        }
      });
      if (inputs.has(row, column)) {
        StripPack<T>::store(input_gradient, inputs.index(row, column), sum);
      }
    }
  });
}

// Calls use(T(), strips), with the number of rows a strip that suits the shape's stride. The
// callers' numbers were the fastest on an H100 of those that spill no registers.
template <int kRowsAtStride1, int kRowsAtStride2, class Use>
void with_strips(const WindowShape& shape, const Use& use) {
  with_element(shape.type, [&](auto element) {
    if (shape.stride == 1) {
      use(element, Strips<1, kRowsAtStride1>{shape});
    } else {
      use(element, Strips<2, kRowsAtStride2>{shape});
    }
  });
}

class CudaWindowKernels final : public WindowKernels {
 public:
  explicit CudaWindowKernels(const Context& context) : context_(context) {}

  [[nodiscard]] bool takes(const WindowShape& shape) const override {
    const int64_t elements = int64_t{shape.images} * shape.height * shape.width * shape.channels;
    return shape.size == 3 && shape.channels % kStripWidth == 0 &&
           elements / kStripWidth <= INT32_MAX &&
           static_cast<size_t>(shape.channels) * kTaps <= context_.partial_floats();
  }

  void depthwise(const WindowShape& shape, const void* input, const void* weights, void* output,
                 const Finishing& /*finishing*/) override {
    with_strips<4, 4>(shape, [&](auto element, auto strips) {
      run<depthwise_forward<decltype(element), decltype(strips)>>(strips, input, weights, output);
    });
  }

  void depthwise_backward(const WindowShape& shape, const void* input, const void* weights,
                          const void* gradient, void* input_gradient,
                          void* weight_gradient) override {
    with_strips<7, 4>(shape, [&](auto element, auto strips) {
      using T = decltype(element);
      const dim3 grid = run<depthwise_gradients<T, decltype(strips)>>(
          strips, input, weights, gradient, input_gradient, context_.partials());
      launch(depthwise_finish<T>, divide_up(int64_t{kTaps} * shape.channels, kWarpLanes),
             context_.stream(), context_.partials(), static_cast<int>(grid.y), shape.channels,
             weight_gradient);
    });
  }

  void max_pool(const WindowShape& shape, const void* input, void* output,
                uint8_t* positions) override {
    with_strips<2, 2>(shape, [&](auto element, auto strips) {
      run<pool_forward<decltype(element), decltype(strips)>>(
          strips, input, output, reinterpret_cast<uint32_t*>(positions));
    });
  }

  void max_pool_backward(const WindowShape& shape, const void* gradient, const uint8_t* positions,
                         void* input_gradient) override {
    with_strips<2, 2>(shape, [&](auto element, auto strips) {
      run<pool_gradient<decltype(element), decltype(strips)>>(strips, gradient, positions,
                                                              input_gradient);
    });
  }

 private:
  template <auto kKernel, class S, class... Arguments>
  dim3 run(const S& strips, const Arguments&... arguments) const {
    const dim3 grid = strips.tiling.grid(resident_blocks<kKernel>(), 1);
    launch(kKernel, grid, context_.stream(), strips, arguments...);
    return grid;
  }

  const Context& context_;
};

}  // namespace

std::unique_ptr<WindowKernels> make_window_kernels(const Context& context) {
  return std::make_unique<CudaWindowKernels>(context);
}

}  // namespace qat::gpu
