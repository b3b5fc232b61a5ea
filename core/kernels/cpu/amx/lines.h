#pragma once

// Makes the lines of tiles from floats or steps. Each function reads at most `count` values, which
// may be 0 or less, and takes those beyond as zeros. Steps are exact in bf16.

#include <bit>
#include <span>

#include "core/kernels/cpu/amx/tiles.h"

namespace qat::cpu::amx {

// NOLINTBEGIN(portability-simd-intrinsics)

inline uint32_t first_lanes(int64_t count) {
  return static_cast<uint32_t>((uint64_t{1} << std::clamp<int64_t>(count, 0, 32)) - 1);
}

[[QAT_AMX_TARGET]] inline __m512 floats_at(const float* from, __mmask16 lanes) {
  return _mm512_maskz_loadu_ps(lanes, from);
}

[[QAT_AMX_TARGET]] inline __m512 floats_at(const int16_t* from, __mmask16 lanes) {
  return _mm512_maskz_cvtepi32_ps(
      lanes, _mm512_maskz_cvtepi16_epi32(lanes, _mm256_maskz_loadu_epi16(lanes, from)));
}

// 32 values in bf16.
template <class T>
[[QAT_AMX_TARGET]] void pack_halves(Line& line, const T* from, int64_t count) {
  const uint32_t lanes = first_lanes(count);
  _mm512_store_si512(&line, __m512i(_mm512_cvtne2ps_pbh(floats_at(from + kSide, lanes >> 16U),
                                                        floats_at(from, lanes))));
}

// 16 words, each with a value of `first` and one of `second` in bf16.
template <class T>
[[QAT_AMX_TARGET]] void pack_pairs(Line& line, const T* first, const T* second, int64_t count) {
  constexpr Vector<int16_t, 64> kInTurns = {0,  16, 1,  17, 2,  18, 3,  19, 4,  20, 5,
                                            21, 6,  22, 7,  23, 8,  24, 9,  25, 10, 26,
                                            11, 27, 12, 28, 13, 29, 14, 30, 15, 31};
  const uint32_t lanes = first_lanes(count);
  const auto both = __m512i(_mm512_cvtne2ps_pbh(floats_at(second, lanes), floats_at(first, lanes)));
  _mm512_store_si512(&line, _mm512_permutexvar_epi16(__m512i(kInTurns), both));
}

// The low bytes of 64 steps less `lowest`.
[[QAT_AMX_TARGET]] inline void pack_bytes(Line& line, const int16_t* from, int64_t count,
                                          int16_t lowest) {
  for (const int64_t half : {0, 1}) {
    const uint32_t lanes = first_lanes(count - half * kSquare);
    const __m512i steps = _mm512_maskz_loadu_epi16(lanes, from + half * kSquare);
    _mm256_store_si256(
        reinterpret_cast<__m256i*>(&line) + half,
        _mm512_maskz_cvtepi16_epi8(lanes, _mm512_sub_epi16(steps, _mm512_set1_epi16(lowest))));
  }
}

// Of the first `count` steps of all pixels, and 0.
[[QAT_AMX_TARGET]] inline int16_t lowest_step(std::span<const int16_t*> pixels, int64_t count) {
  __m512i lowest = _mm512_setzero_si512();
  for (int64_t at = 0; at < count; at += kSquare) {
    const uint32_t lanes = first_lanes(count - at);
    for (const int16_t* pixel : pixels) {
      lowest = _mm512_min_epi16(lowest, _mm512_maskz_loadu_epi16(lanes, pixel + at));
    }
  }
  return std::ranges::min(std::bit_cast<std::array<int16_t, kSquare>>(lowest));
}

[[QAT_AMX_TARGET]] inline void store_lanes(float* to, const Floats16& values, uint32_t lanes) {
  _mm512_mask_storeu_ps(to, lanes, values);
}

// NOLINTEND(portability-simd-intrinsics)

// In place. Four perfect shuffles of the lines exchange the bits of a word's row and column.
inline void transpose(Line* tile) {
  using Words = Vector<uint32_t, 64>;
  Words lines[kSide];
  unrolled<kSide>([&](auto i) { lines[i] = load<Words>(tile + i); });
  unrolled<4>([&](auto /*round*/) {
    Words next[kSide];
    unrolled<kSide / 2>([&](auto i) {
      const Words& a = lines[i];
      const Words& b = lines[i + kSide / 2];
      next[2 * i] =
          __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
      next[2 * i + 1] = __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29,
                                                14, 30, 15, 31);
    });
    unrolled<kSide>([&](auto i) { lines[i] = next[i]; });
  });
  unrolled<kSide>([&](auto i) { store(tile + i, lines[i]); });
}

}  // namespace qat::cpu::amx
