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

template <class T, size_t kBytes>
struct VectorOf {
  using Type [[gnu::vector_size(kBytes)]] = T;
};

template <class T, size_t kBytes>
using Vector = VectorOf<T, kBytes>::Type;

using Floats4 = Vector<float, 16>;
using Floats8 = Vector<float, 32>;
using Floats16 = Vector<float, 64>;

template <class V>
inline constexpr int64_t kLanes = sizeof(V) / sizeof(std::declval<V>()[0]);

inline constexpr int64_t kFewestLanes = kLanes<Floats4>;

// As many of T as V has lanes.
template <class T, class V>
using Like = Vector<T, kLanes<V> * sizeof(T)>;

template <class V>
V load(const void* from) {
  V vector;
  std::memcpy(&vector, from, sizeof(V));
  return vector;
}

template <class V>
void store(void* to, const V& vector) {
  std::memcpy(to, &vector, sizeof(V));
}

// Calls body(0) to body(kCount - 1), each with a constant.
template <int kCount, class Body>
void unrolled(const Body& body) {
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    (body(std::integral_constant<int, kIndex>()), ...);
  }(std::make_integer_sequence<int, kCount>());
}

// Covers a row with whole vectors. The last overlaps the one before it, so that no loop has a tail.
// Scratch memory gives each vector a slot of its own.
template <class V>
struct Cover {
  int64_t length;

  [[nodiscard]] int64_t vectors() const { return (length + kLanes<V> - 1) / kLanes<V>; }
  [[nodiscard]] int64_t start(int64_t vector) const {
    return std::min(vector * kLanes<V>, length - kLanes<V>);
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

// What runs a task that is compiled only for the instructions that V needs.
template <class V, class Task>
Runner<Task> runner_with() {
#ifdef __x86_64__
  if constexpr (sizeof(V) == sizeof(Floats16)) {
    return run_avx512<Task>;
  } else if constexpr (sizeof(V) == sizeof(Floats8)) {
    return run_avx2<Task>;
  } else
#endif
  {
    return run_baseline<Task>;
  }
}

template <class V, class Task>
void parallel_with(int64_t count, const Task& task) {
  run_tasks(runner_with<V, Task>(), count, task);
}

// Uninitialized memory that starts on a cache line, and has one to spare at its end.
template <class T>
class Scratch {
 public:
  explicit Scratch(int64_t count) : values_(new (kCacheLine) T[count + kLineBytes / sizeof(T)]) {}

  [[nodiscard]] T* at(int64_t offset) const { return values_.get() + offset; }

 private:
  static constexpr size_t kLineBytes = 64;
  static constexpr std::align_val_t kCacheLine{kLineBytes};

  struct Release {
    void operator()(T* values) const { ::operator delete[](values, kCacheLine); }
  };

  std::unique_ptr<T, Release> values_;
};

inline int64_t divided_up(int64_t count, int64_t size) { return (count + size - 1) / size; }

// Share `index` of 0 to count, cut into `parts`.
struct Share {
  Share(int64_t count, int64_t parts, int64_t index)
      : begin(count * index / parts), end(count * (index + 1) / parts) {}

  // With `unit` things in place of each of its own, and none from `limit` on.
  [[nodiscard]] Share scaled(int64_t unit, int64_t limit = INT64_MAX) const {
    Share things = *this;
    things.begin *= unit;
    things.end = std::min(end * unit, limit);
    return things;
  }

  int64_t begin;
  int64_t end;
};

}  // namespace qat::cpu
