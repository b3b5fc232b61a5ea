#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace qat::cpu {

// Brings the next block of a kernel's tensors into cache, a little at a time, while it computes on
// this one. The processor's own prefetcher only runs while the kernel is already waiting.
class Prefetcher {
 public:
  // All of it will have been asked for once the calls of step() add up to `work`.
  explicit Prefetcher(int64_t work = 1) : work_a_line_(std::max<int64_t>(work, 1) * kLineBytes) {}

  // Takes up to three ranges.
  template <class T>
  void add(const T* first, int64_t count) {
    if (count <= 0) return;
    const auto* start = reinterpret_cast<const char*>(first);
    ranges_[count_++] = {start, reinterpret_cast<const char*>(first + count)};
    bytes_ += count * static_cast<int64_t>(sizeof(T));
  }

  void step(int64_t work) {
    int64_t credit = credit_ + work * bytes_;
    const int64_t work_a_line = work_a_line_;
    while (credit > 0 && current_ < count_) {
      auto [next, end] = ranges_[current_];
      for (; credit > 0 && next < end; credit -= work_a_line, next += kLineBytes) {
        __builtin_prefetch(next, 0, kSecondLevel);
      }
      ranges_[current_].next = next;
      if (next >= end) ++current_;
    }
    credit_ = credit;
  }

 private:
  static constexpr int64_t kLineBytes = 64;
  static constexpr int kSecondLevel = 2;

  struct Range {
    const char* next;
    const char* end;
  };

  int64_t work_a_line_;
  int64_t bytes_ = 0;
  int64_t credit_ = 0;
  std::array<Range, 3> ranges_ = {};
  size_t count_ = 0;
  size_t current_ = 0;
};

}  // namespace qat::cpu
