#include "core/kernels/arithmetic/ranges.h"
#include "core/kernels/cuda/epilogue.cuh"
#include "core/kernels/cuda/sweep.cuh"

namespace qat::gpu {
namespace {

// A block counts one image in shared memory, where the many equal values cost little.
template <class T, Form kForm>
__global__ void __launch_bounds__(kThreads) count_image(Epilogue epilogue, Sample sample) {
  __shared__ int counts[2][kBins + 1];
  for (int bin = threadIdx.x; bin <= kBins; bin += kThreads) counts[0][bin] = counts[1][bin] = 0;
  __syncthreads();
  const RangeMath<kForm> math(epilogue);
  const ElementReader<T> reader(epilogue);
  const Binning inner_bins(epilogue.inner.histogram);
  const Binning output_bins(epilogue.output.histogram);
  for (int n = threadIdx.x; n < sample.per_image(); n += kThreads) {
    // NOLINTNEXTLINE(bugprone-implicit-widening-of-multiplication-result): within one image.
    const int64_t i = int64_t{blockIdx.x} * sample.image_elements + n * sample.stride;
    const auto channel = static_cast<int>(i % epilogue.channels);
    const float affine = reader.affine(i, channel);
    if (ElementMath<kForm>::kInner) atomicAdd(&counts[0][inner_bins.bin(affine)], 1);
    atomicAdd(&counts[1][output_bins.bin(
                  math.activated(affine, reader.template second<kForm>(i, channel)))],
              1);
  }
  __syncthreads();
  const auto add = [](int64_t* totals, const int* own) {
    if (totals == nullptr) return;
    for (int bin = threadIdx.x; bin <= kBins; bin += kThreads) {
      using Total = unsigned long long;
      if (own[bin] > 0) atomicAdd(reinterpret_cast<Total*>(totals + bin), Total(own[bin]));
    }
  };
  add(epilogue.inner.histogram.counts, counts[0]);
  add(epilogue.output.histogram.counts, counts[1]);
}

// Calls use(index, gradients, math, affines, seconds) for each of the thread's packs.
template <class T, int kWidth, Form kForm, class Use>
__device__ __forceinline__ void recompute(const Tiling& tiling, const Epilogue& epilogue,
                                          const void* gradient, Use use) {
  using P = Pack<T, kWidth>;
  constexpr int kInputs = kForm == Form::kResidual ? 3 : 2;
  const Place<kWidth> place(tiling);
  const Affine<kWidth> affine_of(epilogue, place);
  const Seconds<kForm, kWidth> seconds_of(epilogue, place);
  const RangeMath<kForm> math(epilogue);
  place.template walk<kDepthFor<kForm == Form::kClamp ? 2 : 3>, Direction::kDown>(
      [&](uint32_t index) {
        Packs<P, kInputs> loaded = {P::load(epilogue.convolution, index), P::load(gradient, index)};
        if constexpr (kInputs == 3) loaded.of[2] = P::load(epilogue.residual, index);
        return loaded;
      },
      [&](uint32_t index, const Packs<P, kInputs>& loaded) {
        Floats<kWidth> affines = loaded.of[0].floats();
#pragma unroll
        for (int i = 0; i < kWidth; ++i) affines[i] = affine_of(i, affines[i]);
        use(index, loaded.of[1].floats(), math, affines, seconds_of(loaded.of[kInputs - 1]));
      });
}

template <class T, int kWidth, Form kForm>
__global__ void __launch_bounds__(kThreads, kMinBlocks)
    soften(Tiling tiling, Epilogue epilogue, void* gradient) {
  using Values = Floats<kWidth>;
  const Grid grid = *epilogue.output.grid;
  recompute<T, kWidth, kForm>(tiling, epilogue, gradient,
                              [&](uint32_t index, Values gradients, const RangeMath<kForm>& math,
                                  const Values& affines, const Values& seconds) {
#pragma unroll
                                for (int i = 0; i < kWidth; ++i) {
                                  gradients[i] *= math.soft_slope(affines[i], seconds[i], grid);
                                }
                                Pack<T, kWidth>::store(gradient, index, gradients);
                              });
}

template <class T, int kWidth, Form kForm>
__global__ void __launch_bounds__(kThreads, kMinBlocks)
    sum_range_terms(Tiling tiling, Epilogue epilogue, const void* gradient, float* partials) {
  using Values = Floats<kWidth>;
  __shared__ float of_warp[kRangeTerms][kWarps];
  float sums[kRangeTerms] = {};
  recompute<T, kWidth, kForm>(
      tiling, epilogue, gradient,
      [&](uint32_t /*index*/, const Values& gradients, const RangeMath<kForm>& math,
          const Values& affines, const Values& seconds) {
#pragma unroll
        for (int i = 0; i < kWidth; ++i) {
          const auto [inner, output] = math.terms(affines[i], seconds[i], gradients[i]);
          if constexpr (ElementMath<kForm>::kInner) {
            sums[0] += inner.rounding;
            sums[1] += inner.below;
            sums[2] += inner.above;
          }
          sums[3] += output.rounding;
          sums[4] += output.below;
          sums[5] += output.above;
        }
      });
#pragma unroll
  for (int term = 0; term < kRangeTerms; ++term) {
    const float sum = warp_sum(sums[term]);
    if (threadIdx.x % kWarpLanes == 0) of_warp[term][threadIdx.x / kWarpLanes] = sum;
  }
  __syncthreads();
  if (threadIdx.x >= kRangeTerms) return;
  float total = 0;
  for (const float sum : of_warp[threadIdx.x]) total += sum;
  partials[(blockIdx.y * gridDim.x + blockIdx.x) * kRangeTerms + threadIdx.x] = total;
}

// One block, with a warp for each term.
__global__ void __launch_bounds__(kThreads)
    finish_range_sums(const float* partials, int blocks, RangeSums* inner, RangeSums* output) {
  __shared__ double totals[kWarps];
  const auto term = static_cast<int>(threadIdx.x / kWarpLanes);
  float sum = 0;
  for (int block = threadIdx.x % kWarpLanes; block < blocks && term < kRangeTerms;
       block += kWarpLanes) {
    sum += partials[block * kRangeTerms + term];
  }
  sum = warp_sum(sum);
  if (threadIdx.x % kWarpLanes == 0) totals[term] = sum;
  __syncthreads();
  if (threadIdx.x != 0) return;
  add_range_sums(inner, totals);
  add_range_sums(output, totals + kRangeTerms / 2);
}

// Calls use(T(), width, form).
template <class Use>
void with_pack_and_form(const Epilogue& epilogue, const Use& use) {
  with_pack(epilogue.type, epilogue.channels, [&](auto element, auto width) {
    with_form(epilogue, [&](auto form) { use(element, width, form); });
  });
}

}  // namespace

void count_values(const Context& context, const Epilogue& epilogue, const Sample& sample) {
  with_element(epilogue.type, [&](auto element) {
    with_form(epilogue, [&](auto form) {
      launch(count_image<decltype(element), decltype(form)::value>, sample.images, context.stream(),
             epilogue, sample);
    });
  });
}

void soften_gradient(const Context& context, const Epilogue& epilogue, void* gradient) {
  with_pack_and_form(epilogue, [&](auto element, auto width, auto form) {
    constexpr int kWidth = decltype(width)::value;
    sweep<soften<decltype(element), kWidth, decltype(form)::value>, kWidth>(context, epilogue,
                                                                            epilogue, gradient);
  });
}

void sum_range_gradients(const Context& context, const Epilogue& epilogue, const void* gradient) {
  with_pack_and_form(epilogue, [&](auto element, auto width, auto form) {
    constexpr int kWidth = decltype(width)::value;
    const dim3 grid =
        sweep<sum_range_terms<decltype(element), kWidth, decltype(form)::value>, kWidth>(
            context, epilogue, epilogue, gradient, context.partials());
    launch(finish_range_sums, 1, context.stream(), context.partials(),
           static_cast<int>(grid.x * grid.y), epilogue.inner.sums, epilogue.output.sums);
  });
}

}  // namespace qat::gpu
