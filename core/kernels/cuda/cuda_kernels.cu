#include <algorithm>
#include <utility>

#include "core/kernels/arithmetic/oscillations.h"
#include "core/kernels/arithmetic/updates.h"
#include "core/kernels/arithmetic/weights.h"
#include "core/kernels/cuda/cuda_kernels.h"
#include "core/kernels/cuda/epilogue.cuh"
#include "core/kernels/cuda/windows.cuh"

namespace qat::gpu {
namespace {

// A warp takes one output channel's weights.
struct WarpLanes {
  static __device__ __forceinline__ int lane() {
    return static_cast<int>(threadIdx.x % kWarpLanes);
  }
  static __device__ __forceinline__ bool is_first() { return lane() == 0; }

  template <class Body>
  static __device__ __forceinline__ void each(int count, Body body) {
#pragma unroll 4
    for (int i = lane(); i < count; i += kWarpLanes) body(i);
  }

  template <class Term>
  static __device__ __forceinline__ float sum(int count, Term term) {
    float total = 0;
    each(count, [&](int i) { total += term(i); });
    return warp_sum(total);
  }

  template <class Term>
  static __device__ __forceinline__ float max(int count, Term term) {
    float largest = 0;
    each(count, [&](int i) { largest = larger(largest, term(i)); });
    return warp_max(largest);
  }
};

// Left to choose how many blocks share a processor, ptxas spills registers on some architectures.
// The tests' emulator drops launch bounds.
[[maybe_unused]] constexpr int kRowBlocks = 2;

// The warp's channel in begin..end, or -1 if it has none with weights.
__device__ __forceinline__ int weight_channel(const ModelView& model, int begin, int end) {
  const int c = begin + static_cast<int>(blockIdx.x * kWarps + threadIdx.x / kWarpLanes);
  return c < end && model.layer_of_channel[c] >= 0 ? c : -1;
}

template <class T>
__global__ void __launch_bounds__(kThreads, kRowBlocks) stage_rows(ModelView model, Mode mode) {
  const int c = weight_channel(model, 0, model.channel_count);
  if (c >= 0) stage_row<T>(WarpLanes(), model, mode, c);
}

// The addresses travel as a launch argument, so that no copy precedes the launch.
constexpr int kLayersPerLaunch = 128;
struct LayerGradients {
  int first_layer;
  int begin_channel;
  int end_channel;
  const void* of_layer[kLayersPerLaunch];
};

template <class T, bool kAccumulate>
__global__ void __launch_bounds__(kThreads, kRowBlocks)
    collect_rows(ModelView model, Mode mode, const __grid_constant__ LayerGradients gradients) {
  const int c = weight_channel(model, gradients.begin_channel, gradients.end_channel);
  if (c < 0) return;
  collect_row<T>(WarpLanes(), model, mode, c,
                 gradients.of_layer[model.layer_of_channel[c] - gradients.first_layer],
                 kAccumulate);
}

__global__ void __launch_bounds__(kThreads) measure_rows(ModelView model, bool frozen) {
  const int c = weight_channel(model, 0, model.channel_count);
  if (c >= 0) measure_row(WarpLanes(), model, frozen, c);
}

__global__ void __launch_bounds__(kThreads) fit_rows(ModelView model, bool frozen) {
  const int c = weight_channel(model, 0, model.channel_count);
  if (c >= 0) fit_row(WarpLanes(), model, frozen, c);
}

__global__ void __launch_bounds__(kThreads)
    dampen_rows(ModelView model, Mode mode, const float* strength) {
  const int c = weight_channel(model, 0, model.channel_count);
  if (c >= 0) dampen_row(WarpLanes(), model, mode, *strength, c);
}

__global__ void __launch_bounds__(kThreads)
    freeze_rows(ModelView model, Mode mode, Oscillations oscillations) {
  const int c = weight_channel(model, 0, model.channel_count);
  if (c >= 0) freeze_row(WarpLanes(), model, mode, oscillations, c);
}

__global__ void __launch_bounds__(kThreads)
    fit_all_grids(const ValueRange* ranges, const Scheme* schemes, Grid* grids, int count) {
  const auto i = static_cast<int>(blockIdx.x * kThreads + threadIdx.x);
  if (i < count) grids[i] = fit_grid(ranges[i], schemes[i]);
}

__global__ void __launch_bounds__(kThreads) judge(ParameterUpdate update) {
  if (threadIdx.x == 0) judge_step(update);
}

template <class Rule>
__global__ void __launch_bounds__(kThreads)
    apply_rule(Rule rule, int64_t count, const Verdict* verdict, const float* learning_rate) {
  const int64_t i = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  if (i < count && verdict->accepted != 0) rule.apply(i, *verdict, *learning_rate);
}

__global__ void __launch_bounds__(kThreads)
    update_all_statistics(ModelView model, StatisticsUpdate update) {
  const auto index = static_cast<int>(blockIdx.x * kThreads + threadIdx.x);
  if (index < model.channel_count + model.quantizer_count) update_statistic(model, update, index);
}

class CudaKernels final : public Kernels {
 public:
  explicit CudaKernels(std::function<cudaStream_t()> current_stream)
      : context_(std::move(current_stream)), windows_(make_window_kernels(context_)) {}

  WindowKernels* windows() override { return windows_.get(); }

  void stage_weights(const ModelView& model, Mode mode) override {
    with_element(model.type,
                 [&](auto element) { launch_rows(stage_rows<decltype(element)>, model, mode); });
  }

  void normalize(const Epilogue& epilogue, const BatchStatistics& norm,
                 const SumExchange& exchange) override {
    gpu::normalize(context_, epilogue, norm, exchange);
  }

  void count_values(const Epilogue& epilogue, const Sample& sample) override {
    gpu::count_values(context_, epilogue, sample);
  }

  void forward(const Epilogue& epilogue, void* output) override {
    gpu::forward(context_, epilogue, output);
  }

  void soften_gradient(const Epilogue& epilogue, void* gradient) override {
    gpu::soften_gradient(context_, epilogue, gradient);
  }

  void sum_range_gradients(const Epilogue& epilogue, const void* gradient) override {
    gpu::sum_range_gradients(context_, epilogue, gradient);
  }

  void backward(const Epilogue& epilogue, const OutputGradient& gradient,
                const BatchStatistics* norm, const SumExchange& exchange) override {
    gpu::backward(context_, epilogue, gradient, norm, exchange);
  }

  void collect_gradients(const ModelView& model, Mode mode, int first_layer,
                         std::span<const void* const> staged_gradients, bool accumulate) override {
    while (!staged_gradients.empty()) {
      const int count = std::min(static_cast<int>(staged_gradients.size()), kLayersPerLaunch);
      const WeightLayer& last = model.host_layers[first_layer + count - 1];
      LayerGradients gradients = {first_layer,
                                  model.host_layers[first_layer].first_channel,
                                  last.first_channel + last.channels,
                                  {}};
      std::copy_n(staged_gradients.begin(), count, gradients.of_layer);
      with_element(model.type, [&](auto element) {
        using T = decltype(element);
        launch(accumulate ? collect_rows<T, true> : collect_rows<T, false>,
               divide_up(gradients.end_channel - gradients.begin_channel, kWarps),
               context_.stream(), model, mode, gradients);
      });
      first_layer += count;
      staged_gradients = staged_gradients.subspan(count);
    }
  }

  void update_parameters(const ParameterUpdate& update) override {
    launch(judge, 1, context_.stream(), update);
    with_optimizer_rule(update, [&](auto rule) {
      launch(apply_rule<decltype(rule)>, divide_up(update.count, kThreads), context_.stream(), rule,
             update.count, update.verdict, update.learning_rate);
    });
  }

  void update_statistics(const ModelView& model, const StatisticsUpdate& update) override {
    launch(update_all_statistics, divide_up(model.channel_count + model.quantizer_count, kThreads),
           context_.stream(), model, update);
  }

  void fit_grids(const ValueRange* ranges, const Scheme* schemes, Grid* grids, int count) override {
    if (count == 0) return;
    launch(fit_all_grids, divide_up(count, kThreads), context_.stream(), ranges, schemes, grids,
           count);
  }

  void fit_weight_scales(const ModelView& model, bool frozen) override {
    launch_rows(measure_rows, model, frozen);
    launch_rows(fit_rows, model, frozen);
  }

  void dampen_oscillations(const ModelView& model, Mode mode, const float* strength) override {
    launch_rows(dampen_rows, model, mode, strength);
  }

  void freeze_oscillations(const ModelView& model, Mode mode,
                           const Oscillations& oscillations) override {
    launch_rows(freeze_rows, model, mode, oscillations);
  }

 private:
  template <class Kernel, class... Arguments>
  void launch_rows(Kernel kernel, const ModelView& model, const Arguments&... arguments) {
    launch(kernel, divide_up(model.channel_count, kWarps), context_.stream(), model, arguments...);
  }

  Context context_;
  std::unique_ptr<WindowKernels> windows_;
};

}  // namespace
}  // namespace qat::gpu

std::unique_ptr<qat::Kernels> qat::make_cuda_kernels(std::function<CUstream_st*()> current_stream) {
  return std::make_unique<gpu::CudaKernels>(std::move(current_stream));
}
