#pragma once

// Runs a task on all threads, compiled once for each instruction set. `flatten` inlines the task
// into the function that carries the target, so no other code is built with wider instructions.

#include <algorithm>
#include <cstdint>

#include "core/kernels/cpu/cpu_kernels.h"

namespace qat::cpu {

inline constexpr int64_t kMinChunkElements = 1 << 16;
inline constexpr int64_t kMaxChunks = 64;

// Tensors are cut by their size alone, which makes sums independent of the number of threads.
inline int64_t chunks_for(int64_t elements) {
  return std::clamp<int64_t>(elements / kMinChunkElements, 1, kMaxChunks);
}

template <class Task>
using Runner = void (*)(const Task&, int64_t);

template <class Task>
[[gnu::flatten]] void run_baseline(const Task& task, int64_t index) {
  task(index);
}

#ifdef __x86_64__
template <class Task>
[[gnu::flatten, gnu::target("avx2,fma")]] void run_avx2(const Task& task, int64_t index) {
  task(index);
}

template <class Task>
[[gnu::flatten, gnu::target("avx512f,avx512vl,avx512dq,avx512bw,fma")]] void run_avx512(
    const Task& task, int64_t index) {
  task(index);
}

template <class Task>
[[gnu::flatten, gnu::target("avx512f,avx512vl,avx512dq,avx512bw,avx512vnni,fma")]] void run_vnni(
    const Task& task, int64_t index) {
  task(index);
}
#endif

template <class Task>
void run_tasks(Runner<Task> run, int64_t count, const Task& task) {
#pragma omp parallel for schedule(dynamic) if (count > 1)
  for (int64_t index = 0; index < count; ++index) run(task, index);
}

template <class Task>
Runner<Task> runner_for([[maybe_unused]] InstructionSet instructions) {
#ifdef __x86_64__
  if (instructions >= InstructionSet::kAvx512) return run_avx512<Task>;
  if (instructions == InstructionSet::kAvx2) return run_avx2<Task>;
#endif
  return run_baseline<Task>;
}

// Calls task(0) to task(count - 1), on the threads that libtorch uses too.
template <class Task>
void parallel_for(InstructionSet instructions, int64_t count, const Task& task) {
  run_tasks(runner_for<Task>(instructions), count, task);
}

// Calls task(0) on this thread.
template <class Task>
void run_here(InstructionSet instructions, const Task& task) {
  runner_for<Task>(instructions)(task, 0);
}

}  // namespace qat::cpu
