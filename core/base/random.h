#pragma once

#include <cstdint>

namespace qat {

// SplitMix64's finalizer: every input bit reaches every output bit.
constexpr uint64_t scramble(uint64_t bits) {
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9ULL;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebULL;
  return bits ^ (bits >> 31U);
}

inline constexpr uint64_t kGoldenGamma = 0x9e3779b97f4a7c15ULL;

// A key for an independent stream, such as derive_key(derive_key(seed, epoch), sample).
constexpr uint64_t derive_key(uint64_t key, uint64_t index) {
  return scramble(scramble(key + kGoldenGamma) ^ index);
}

// SplitMix64. Unlike <random>'s distributions, it gives the same numbers with every standard
// library, which a resume on another machine relies on.
class Random {
 public:
  explicit constexpr Random(uint64_t key) : state_(key) {}

  constexpr uint64_t bits() { return scramble(state_ += kGoldenGamma); }

  // In [low, high).
  constexpr double uniform(double low = 0, double high = 1) {
    return low + (high - low) * (static_cast<double>(bits() >> 11U) * 0x1p-53);
  }

  // In [0, count). The bias of the remainder is below count / 2^64.
  constexpr int64_t below(int64_t count) {
    return static_cast<int64_t>(bits() % static_cast<uint64_t>(count));
  }

 private:
  uint64_t state_;
};

}  // namespace qat
