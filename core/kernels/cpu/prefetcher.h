#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

namespace qat::cpu {

// Brings the next block of a kernel's tensors into cache, a little at a time, while it computes on
// this one. The processor's own prefetcher only runs while the kernel is already waiting.
class Prefetcher {
 public:
  // All of it will have been asked for after `steps` calls of step().
  explicit Prefetcher(int64_t steps) : steps_(std::max<int64_t>(steps, 1)) {}

  // Takes up to three ranges.
  void add(const float* first, int64_t floats) {
    const int64_t lines = (floats + kLineFloats - 1) / kLineFloats;
    ranges_[count_++] = {first, floats, (lines + steps_ - 1) / steps_ * kLineFloats};
  }

  void step() {
    for (int index = 0; index < count_; ++index) {
      Range& range = ranges_[index];
      const int64_t floats = std::min(range.floats_a_step, range.floats_left);
      for (int64_t at = 0; at < floats; at += kLineFloats) {
        __builtin_prefetch(range.next + at, 0, kSecondLevel);
      }
      range.next += floats;
      range.floats_left -= floats;
    }
  }

 private:
  static constexpr int64_t kLineFloats = 16;
  static constexpr int kSecondLevel = 2;

  struct Range {
    const float* next;
    int64_t floats_left;
    int64_t floats_a_step;
  };

  int64_t steps_;
  std::array<Range, 3> ranges_ = {};
  int count_ = 0;
};

}  // namespace qat::cpu
