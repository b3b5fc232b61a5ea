#include "core/kernels/cpu/cpu_kernels.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "core/kernels/arithmetic/dispatch.h"
#include "core/kernels/arithmetic/oscillations.h"
#include "core/kernels/arithmetic/updates.h"
#include "core/kernels/arithmetic/weights.h"
#include "core/kernels/cpu/dense.h"
#include "core/kernels/cpu/epilogue.h"
#include "core/kernels/cpu/parallel.h"
#include "core/kernels/cpu/windows.h"

namespace qat {
namespace {

constexpr int kChannelsPerTask = 64;
constexpr int64_t kParametersPerTask = 1 << 16;

struct VectorLanes {
  [[nodiscard]] static bool is_first() { return true; }

  template <class Body>
  static void each(int count, Body body) {
#pragma omp simd
    for (int i = 0; i < count; ++i) body(i);
  }

  template <class Term>
  static float sum(int count, Term term) {
    float total = 0;
#pragma omp simd reduction(+ : total)
    for (int i = 0; i < count; ++i) total += term(i);
    return total;
  }

  template <class Term>
  static float max(int count, Term term) {
    float largest = 0;
#pragma omp simd reduction(max : largest)
    for (int i = 0; i < count; ++i) largest = larger(largest, term(i));
    return largest;
  }
};

class CpuKernels final : public Kernels {
 public:
  explicit CpuKernels(InstructionSet instructions)
      : instructions_(instructions), dense_(instructions), windows_(instructions) {}

  DenseKernels* dense() override { return &dense_; }
  WindowKernels* windows() override { return &windows_; }

  void stage_weights(const ModelView& model, Mode mode) override {
    each_weight_row(model, 0, model.channel_count,
                    [&](int c) { stage_row<float>(VectorLanes(), model, mode, c); });
  }

  void normalize(const Epilogue& epilogue, const BatchStatistics& norm,
                 const SumExchange& exchange) override {
    cpu::normalize(instructions_, epilogue, norm, exchange);
  }

  void count_values(const Epilogue& epilogue, const Sample& sample) override {
    cpu::count_values(instructions_, epilogue, sample);
  }

  void forward(const Epilogue& epilogue, void* output) override {
    cpu::forward(instructions_, epilogue, output);
  }

  void soften_gradient(const Epilogue& epilogue, void* gradient) override {
    cpu::soften_gradient(instructions_, epilogue, static_cast<float*>(gradient));
  }

  void sum_range_gradients(const Epilogue& epilogue, const void* gradient) override {
    cpu::sum_range_gradients(instructions_, epilogue, static_cast<const float*>(gradient));
  }

  void backward(const Epilogue& epilogue, const OutputGradient& gradient,
                const BatchStatistics* norm, const SumExchange& exchange) override {
    cpu::backward(instructions_, epilogue, gradient, norm, exchange);
  }

  void collect_gradients(const ModelView& model, Mode mode, int first_layer,
                         std::span<const void* const> staged_gradients, bool accumulate) override {
    const WeightLayer& last = model.layers[first_layer + staged_gradients.size() - 1];
    with_constant(accumulate, [&](auto adds) {
      each_weight_row(model, model.layers[first_layer].first_channel,
                      last.first_channel + last.channels, [&](int c) {
                        collect_row<float>(
                            VectorLanes(), model, mode, c,
                            staged_gradients[model.layer_of_channel[c] - first_layer], adds());
                      });
    });
  }

  void update_parameters(const ParameterUpdate& update) override {
    judge_step(update);
    if (update.verdict->accepted == 0) return;
    with_optimizer_rule(update, [&](const auto& shared_rule) {
      const int64_t tasks = (update.count + kParametersPerTask - 1) / kParametersPerTask;
      cpu::parallel_for(instructions_, tasks, [&](int64_t task) {
        const auto rule = shared_rule;
        const Verdict verdict = *update.verdict;
        const float learning_rate = *update.learning_rate;
        const int64_t end = std::min(update.count, (task + 1) * kParametersPerTask);
#pragma omp simd
        for (int64_t i = task * kParametersPerTask; i < end; ++i) {
          rule.apply(i, verdict, learning_rate);
        }
      });
    });
  }

  void update_statistics(const ModelView& model, const StatisticsUpdate& update) override {
    for (int index = 0; index < model.channel_count + model.quantizer_count; ++index) {
      update_statistic(model, update, index);
    }
  }

  void fit_grids(const ValueRange* ranges, const Scheme* schemes, Grid* grids, int count) override {
    for (int i = 0; i < count; ++i) grids[i] = fit_grid(ranges[i], schemes[i]);
  }

  void fit_weight_scales(const ModelView& model, bool frozen) override {
    each_weight_row(model, 0, model.channel_count,
                    [&](int c) { measure_row(VectorLanes(), model, frozen, c); });
    each_weight_row(model, 0, model.channel_count,
                    [&](int c) { fit_row(VectorLanes(), model, frozen, c); });
  }

  void dampen_oscillations(const ModelView& model, Mode mode, const float* strength) override {
    each_weight_row(model, 0, model.channel_count,
                    [&](int c) { dampen_row(VectorLanes(), model, mode, *strength, c); });
  }

  void freeze_oscillations(const ModelView& model, Mode mode,
                           const Oscillations& oscillations) override {
    each_weight_row(model, 0, model.channel_count,
                    [&](int c) { freeze_row(VectorLanes(), model, mode, oscillations, c); });
  }

 private:
  template <class Body>
  void each_weight_row(const ModelView& model, int begin, int end, const Body& body) const {
    const int tasks = (end - begin + kChannelsPerTask - 1) / kChannelsPerTask;
    cpu::parallel_for(instructions_, tasks, [&](int64_t task) {
      const int first = begin + static_cast<int>(task) * kChannelsPerTask;
      for (int c = first; c < std::min(end, first + kChannelsPerTask); ++c) {
        if (model.layer_of_channel[c] >= 0) body(c);
      }
    });
  }

  InstructionSet instructions_;
  cpu::CpuDenseKernels dense_;
  cpu::CpuWindowKernels windows_;
};

#ifdef __x86_64__
// Linux lets a process use the tiles only once it has asked, since they enlarge its signal frames.
bool may_use_amx() {
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  static const bool granted = __builtin_cpu_supports("avx512bf16") &&
                              __builtin_cpu_supports("amx-int8") &&
                              __builtin_cpu_supports("amx-bf16") &&
                              syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
  return granted;
}
#endif

}  // namespace

InstructionSet best_instruction_set() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw")) {
    if (!__builtin_cpu_supports("avx512vnni")) return InstructionSet::kAvx512;
    return may_use_amx() ? InstructionSet::kAmx : InstructionSet::kAvx512Vnni;
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return InstructionSet::kAvx2;
#endif
  return InstructionSet::kBaseline;
}

std::string_view name_of(InstructionSet instructions) {
  if (instructions == InstructionSet::kAmx) return "AMX";
  if (instructions == InstructionSet::kAvx512Vnni) return "AVX-512 VNNI";
  if (instructions == InstructionSet::kAvx512) return "AVX-512";
  return instructions == InstructionSet::kAvx2 ? "AVX2" : "baseline";
}

std::unique_ptr<Kernels> make_cpu_kernels(InstructionSet instructions) {
  return std::make_unique<CpuKernels>(instructions);
}

}  // namespace qat
