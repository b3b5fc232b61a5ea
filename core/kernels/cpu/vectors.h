#pragma once

// Explicit vectors, for the kernels that must keep a tile in registers.

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <memory>
#include <new>
#include <utility>

#include "core/kernels/cpu/parallel.h"

namespace qat::cpu {

using Floats4 = float __attribute__((vector_size(16)));
using Floats8 = float __attribute__((vector_size(32)));
using Floats16 = float __attribute__((vector_size(64)));

template <class V>
inline constexpr int64_t kLanes = sizeof(V) / sizeof(float);

inline constexpr int64_t kFewestLanes = kLanes<Floats4>;

template <class V>
V load(const float* from) {
  V vector;
  std::memcpy(&vector, from, sizeof(V));
  return vector;
}

template <class V>
void store(float* to, const V& vector) {
  std::memcpy(to, &vector, sizeof(V));
}

// Calls body(0) to body(kCount - 1), each with a constant.
template <int kCount, class Body>
void unrolled(const Body& body) {
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    (body(std::integral_constant<int, kIndex>()), ...);
  }(std::make_integer_sequence<int, kCount>());
}

// Covers a row of floats with whole vectors. The last overlaps the one before it, so that no loop
// has a tail. Scratch memory gives each vector a slot of its own.
template <class V>
struct Cover {
  int64_t floats;

  [[nodiscard]] int64_t vectors() const { return (floats + kLanes<V> - 1) / kLanes<V>; }
  [[nodiscard]] int64_t start(int64_t vector) const {
    return std::min(vector * kLanes<V>, floats - kLanes<V>);
  }
};

// Calls use(V()) with the widest vector that the instructions have and that `floats` can fill.
template <class Use>
void with_vector([[maybe_unused]] InstructionSet instructions, [[maybe_unused]] int64_t floats,
                 const Use& use) {
#ifdef __x86_64__
  if (instructions >= InstructionSet::kAvx512 && floats >= kLanes<Floats16>) return use(Floats16());
  if (instructions >= InstructionSet::kAvx2 && floats >= kLanes<Floats8>) return use(Floats8());
#endif
  use(Floats4());
}

// parallel_for(), compiled only for the instructions that V needs.
template <class V, class Task>
void parallel_with(int64_t count, const Task& task) {
#ifdef __x86_64__
  if constexpr (sizeof(V) == sizeof(Floats16)) {
    run_tasks(run_avx512<Task>, count, task);
  } else if constexpr (sizeof(V) == sizeof(Floats8)) {
    run_tasks(run_avx2<Task>, count, task);
  } else
#endif
  {
    run_tasks(run_baseline<Task>, count, task);
  }
}

// Uninitialized floats that start on a cache line.
class Scratch {
 public:
  explicit Scratch(int64_t floats) : floats_(new (kCacheLine) float[floats]) {}

  [[nodiscard]] float* at(int64_t offset) const { return floats_.get() + offset; }

 private:
  static constexpr std::align_val_t kCacheLine{64};

  struct Release {
    void operator()(float* floats) const { ::operator delete[](floats, kCacheLine); }
  };

  std::unique_ptr<float, Release> floats_;
};

// Share `index` of 0 to count, cut into `parts`.
struct Share {
  Share(int64_t count, int64_t parts, int64_t index)
      : begin(count * index / parts), end(count * (index + 1) / parts) {}

  int64_t begin;
  int64_t end;
};

}  // namespace qat::cpu
