#include "core/kernels/arithmetic/channels.h"
#include "core/kernels/arithmetic/dispatch.h"
#include "core/kernels/cuda/epilogue.cuh"
#include "core/kernels/cuda/sweep.cuh"

namespace qat::gpu {
namespace {

template <class T, int kWidth>
__global__ void __launch_bounds__(kThreads, kMinBlocks)
    sum_moments(Tiling tiling, const void* convolution, float* partials) {
  using P = Pack<T, kWidth>;
  const Place<kWidth> place(tiling);
  const Floats<kWidth> pivot = P::load(convolution, place.pack()).floats();
  Floats<kWidth> sums[2] = {};
  place.template walk<kDepthFor<1>, Direction::kUp>(
      [&](uint32_t index) { return P::load(convolution, index); },
      [&](uint32_t /*index*/, const P& loaded) {
        const Floats<kWidth> stored = loaded.floats();
#pragma unroll
        for (int i = 0; i < kWidth; ++i) {
          const float deviation = stored[i] - pivot[i];
          sums[0][i] += deviation;
          sums[1][i] += deviation * deviation;
        }
      });
  place.store_sums(sums, partials);
}

// Eight channels make a 32-byte sector of the partial sums.
constexpr int kFinishChannels = 8;
constexpr int kFinishSlices = kThreads / kFinishChannels;

template <class Finisher>
__global__ void __launch_bounds__(kThreads)
    finish_sums(Finisher finisher, const float* partials, int blocks, int channels,
                double* exchanged) {
  __shared__ double shared[2][kThreads];
  const auto channel =
      static_cast<int>(blockIdx.x * kFinishChannels + threadIdx.x % kFinishChannels);
  SumPair sums;
  if (channel < channels) {
#pragma unroll 4
    for (auto block = static_cast<int>(threadIdx.x / kFinishChannels); block < blocks;
         block += kFinishSlices) {
      sums.first += partials[2 * block * channels + channel];
      sums.second += partials[(2 * block + 1) * channels + channel];
    }
  }
  shared[0][threadIdx.x] = sums.first;
  shared[1][threadIdx.x] = sums.second;
  __syncthreads();
  if (threadIdx.x >= kFinishChannels || channel >= channels) return;
#pragma unroll 8
  for (int slice = 1; slice < kFinishSlices; ++slice) {
    sums.first += shared[0][slice * kFinishChannels + threadIdx.x];
    sums.second += shared[1][slice * kFinishChannels + threadIdx.x];
  }
  sums = finisher.local(channel, sums);
  if (exchanged == nullptr) {
    finisher.global(channel, sums);
  } else {
    exchanged[channel] = sums.first;
    exchanged[channels + channel] = sums.second;
  }
}

template <class Finisher>
__global__ void __launch_bounds__(kThreads)
    finish_exchanged(Finisher finisher, int channels, const double* sums) {
  const auto channel = static_cast<int>(blockIdx.x * kThreads + threadIdx.x);
  if (channel < channels) finisher.global(channel, {sums[channel], sums[channels + channel]});
}

template <class Finisher>
void finish(const Context& context, const Finisher& finisher, dim3 grid, int channels,
            const SumExchange& exchange) {
  launch(finish_sums<Finisher>, divide_up(channels, kFinishChannels), context.stream(), finisher,
         context.partials(), static_cast<int>(grid.y), channels, exchange.sums);
  if (exchange.sums == nullptr) return;
  exchange.run();
  launch(finish_exchanged<Finisher>, divide_up(channels, kThreads), context.stream(), finisher,
         channels, exchange.sums);
}

// One atomic for each end and block. The ends are never negative, so they order as their bits do.
// Every thread of the block must call it.
__device__ __forceinline__ void widen(ValueRange* observed, ValueRange seen) {
  __shared__ float shared[2][kWarps];
  if (observed == nullptr) return;
  seen = {warp_max(seen.below), warp_max(seen.above)};
  __syncthreads();
  if (threadIdx.x % kWarpLanes == 0) {
    shared[0][threadIdx.x / kWarpLanes] = seen.below;
    shared[1][threadIdx.x / kWarpLanes] = seen.above;
  }
  __syncthreads();
  if (threadIdx.x >= 2) return;
  float end = 0;
#pragma unroll
  for (const float of_warp : shared[threadIdx.x]) end = larger(end, of_warp);
  float* target = threadIdx.x == 0 ? &observed->below : &observed->above;
  atomicMax(reinterpret_cast<int*>(target), __float_as_int(end));
}

template <class T, int kWidth, Form kForm>
__global__ void __launch_bounds__(kThreads, kMinBlocks)
    apply_forward(Tiling tiling, Epilogue epilogue, void* output) {
  using P = Pack<T, kWidth>;
  using Math = ElementMath<kForm>;
  constexpr bool kResidual = Math::kResidual;
  constexpr int kInputs = kResidual ? 2 : 1;
  const Place<kWidth> place(tiling);
  const Affine<kWidth> affine_of(epilogue, place);
  const Seconds<kForm, kWidth> seconds_of(epilogue, place);
  const Math math(epilogue);
  float lowest_affine = 0;
  float highest_affine = 0;
  float lowest_point = 0;
  float highest_point = 0;
  place.template walk<kDepthFor<kInputs>, Direction::kDown>(
      [&](uint32_t index) {
        Packs<P, kInputs> loaded = {P::load(epilogue.convolution, index)};
        if constexpr (kResidual) loaded.of[1] = P::load(epilogue.residual, index);
        return loaded;
      },
      [&](uint32_t index, const Packs<P, kInputs>& loaded) {
        Floats<kWidth> values = loaded.of[0].floats();
        const Floats<kWidth> operands = seconds_of(loaded.of[kInputs - 1]);
#pragma unroll
        for (int i = 0; i < kWidth; ++i) {
          const float affine = affine_of(i, values[i]);
          const CurvePoint point = math.point(affine, operands[i]);
          lowest_affine = smaller(lowest_affine, affine);
          highest_affine = larger(highest_affine, affine);
          lowest_point = smaller(lowest_point, point.value);
          highest_point = larger(highest_point, point.value);
          values[i] = math.output(point);
        }
        P::store(output, index, values);
      });
  if constexpr (Math::kInner) widen(epilogue.inner.observed, {0 - lowest_affine, highest_affine});
  widen(epilogue.output.observed, activated_extent(epilogue, lowest_point, highest_point));
}

// Backward's first pass, which is also its last unless batch norm is live.
template <class T, int kWidth, Form kForm, bool kSecond, bool kLive>
__global__ void __launch_bounds__(kThreads, kMinBlocks)
    reduce_gradient(Tiling tiling, Epilogue epilogue, OutputGradient gradient, float* partials) {
  using P = Pack<T, kWidth>;
  using Math = ElementMath<kForm>;
  constexpr bool kResidual = Math::kResidual;
  constexpr int kInputs = 2 + (kSecond ? 1 : 0) + (kResidual ? 1 : 0);
  const Place<kWidth> place(tiling);
  const Affine<kWidth> affine_of(epilogue, place);
  const Seconds<kForm, kWidth> seconds_of(epilogue, place);
  const Math math(epilogue);
  const Floats<kWidth> mean_or_gain = place.channels(
      (kLive ? epilogue.arrays.mean : epilogue.arrays.gain) + epilogue.first_channel);
  Floats<kWidth> sums[2] = {};
  // A curve needs the registers of one more input.
  place.template walk<kDepthFor<kInputs + (Math::kCurved ? 1 : 0)>, Direction::kUp>(
      [&](uint32_t index) {
        Packs<P, kInputs> loaded = {P::load(epilogue.convolution, index),
                                    P::load(gradient.first, index)};
        if constexpr (kSecond) loaded.of[2] = P::load(gradient.second, index);
        if constexpr (kResidual) loaded.of[kInputs - 1] = P::load(epilogue.residual, index);
        return loaded;
      },
      [&](uint32_t index, const Packs<P, kInputs>& loaded) {
        Floats<kWidth> stored = loaded.of[0].floats();
        Floats<kWidth> first = loaded.of[1].floats();
        const Floats<kWidth> second = loaded.of[kSecond ? 2 : 1].floats();
        const Floats<kWidth> operands = seconds_of(loaded.of[kInputs - 1]);
#pragma unroll
        for (int i = 0; i < kWidth; ++i) {
          const float affine = affine_of(i, stored[i]);
          first[i] = math.sum_gradient(math.point(affine, operands[i]),
                                       kSecond ? first[i] + second[i] : first[i]);
          const float affine_gradient = math.affine_gradient(affine, first[i]);
          sums[0][i] += affine_gradient;
          if constexpr (kLive) {
            sums[1][i] += affine_gradient * (stored[i] - mean_or_gain[i]);
          } else {
            sums[1][i] += affine_gradient * stored[i];
            stored[i] = affine_gradient * mean_or_gain[i];
          }
        }
        if constexpr (kResidual || ((kSecond || Math::kCurved) && kLive)) {
          P::store(gradient.first, index, first);
        }
        if constexpr (!kLive) P::store(epilogue.convolution, index, stored);
      });
  place.store_sums(sums, partials);
}

template <class T, int kWidth>
__global__ void __launch_bounds__(kThreads, kMinBlocks)
    apply_norm_gradient(Tiling tiling, Epilogue epilogue, const void* gradient) {
  using P = Pack<T, kWidth>;
  const Place<kWidth> place(tiling);
  const Affine<kWidth> affine_of(epilogue, place);
  const Stage stage = first_stage(epilogue);
  const Floats<kWidth> gain = place.channels(epilogue.arrays.gain + epilogue.first_channel);
  const Floats<kWidth> slope = place.channels(epilogue.arrays.slope + epilogue.first_channel);
  const Floats<kWidth> offset = place.channels(epilogue.arrays.offset + epilogue.first_channel);
  place.template walk<kDepthFor<2>, Direction::kDown>(
      [&](uint32_t index) {
        return Packs<P, 2>{P::load(epilogue.convolution, index), P::load(gradient, index)};
      },
      [&](uint32_t index, const Packs<P, 2>& loaded) {
        Floats<kWidth> values = loaded.of[0].floats();
        const Floats<kWidth> incoming = loaded.of[1].floats();
#pragma unroll
        for (int i = 0; i < kWidth; ++i) {
          values[i] = multiply_add(stage.pass(affine_of(i, values[i]), incoming[i]), gain[i],
                                   multiply_add(values[i], slope[i], offset[i]));
        }
        P::store(epilogue.convolution, index, values);
      });
}

template <class T, int kWidth>
struct Launches {
  static void normalize(const Context& context, const Epilogue& epilogue,
                        const BatchStatistics& norm, const SumExchange& exchange) {
    const dim3 grid = sweep<sum_moments<T, kWidth>, kWidth>(context, epilogue, epilogue.convolution,
                                                            context.partials());
    finish(context, NormFinisher<T>{epilogue, norm}, grid, epilogue.channels, exchange);
  }

  static void forward(const Context& context, const Epilogue& epilogue, void* output) {
    with_form(epilogue, [&](auto form) {
      sweep<apply_forward<T, kWidth, decltype(form)::value>, kWidth>(context, epilogue, epilogue,
                                                                     output);
    });
  }

  template <bool kLive>
  static dim3 reduce(const Context& context, const Epilogue& epilogue,
                     const OutputGradient& gradient) {
    dim3 grid;
    with_form(epilogue, [&](auto form) {
      with_constant(gradient.second != nullptr, [&](auto second) {
        constexpr Form kForm = decltype(form)::value;
        constexpr bool kSecond = decltype(second)::value && !ElementMath<kForm>::kCurved;
        grid = sweep<reduce_gradient<T, kWidth, kForm, kSecond, kLive>, kWidth>(
            context, epilogue, epilogue, gradient, context.partials());
      });
    });
    return grid;
  }

  static void backward(const Context& context, const Epilogue& epilogue,
                       const OutputGradient& gradient, const BatchStatistics* norm,
                       const SumExchange& exchange) {
    GradientFinisher finisher = {epilogue.arrays, epilogue.first_channel, 0};
    if (norm == nullptr) {
      finish(context, finisher, reduce<false>(context, epilogue, gradient), epilogue.channels, {});
      return;
    }
    finisher.total_rows = norm->total_rows;
    finish(context, finisher, reduce<true>(context, epilogue, gradient), epilogue.channels,
           exchange);
    sweep<apply_norm_gradient<T, kWidth>, kWidth>(context, epilogue, epilogue, gradient.first);
  }
};

template <class Use>
void with_launches(const Epilogue& epilogue, const Use& use) {
  with_pack(epilogue.type, epilogue.channels, [&](auto element, auto width) {
    use(Launches<decltype(element), decltype(width)::value>());
  });
}

}  // namespace

void normalize(const Context& context, const Epilogue& epilogue, const BatchStatistics& norm,
               const SumExchange& exchange) {
  with_launches(epilogue,
                [&](auto launches) { launches.normalize(context, epilogue, norm, exchange); });
}

void forward(const Context& context, const Epilogue& epilogue, void* output) {
  with_launches(epilogue, [&](auto launches) { launches.forward(context, epilogue, output); });
}

void backward(const Context& context, const Epilogue& epilogue, const OutputGradient& gradient,
              const BatchStatistics* norm, const SumExchange& exchange) {
  with_launches(epilogue, [&](auto launches) {
    launches.backward(context, epilogue, gradient, norm, exchange);
  });
}

}  // namespace qat::gpu
