#pragma once

// The two arithmetics of a dense convolution. Both multiply words of 32 bits: a float, or a pair of
// 16-bit integers, which x86 multiplies and adds in one instruction. Integer sums wrap around, and
// are the same on every instruction set.

#include <bit>
#include <type_traits>

#include "core/base/host_device.h"
#include "core/kernels/cpu/vectors.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace qat::cpu {

// accumulate() adds to each lane the products of its two pairs. widen() reads 16 bits for each
// lane, and repeat() the same word for all. GCC's own forms of those two go lane by lane.
namespace pairs {

template <size_t kBytes>
using Sums = Vector<uint32_t, kBytes>;
template <size_t kBytes>
using Words = Vector<int16_t, kBytes>;

inline void widen(Sums<16>& lanes, const int16_t* from) {
  lanes = __builtin_convertvector(load<Words<8>>(from), Sums<16>);
}

inline void repeat(Sums<16>& lanes, const void* word) { lanes = load<uint32_t>(word) + Sums<16>(); }

#ifdef __x86_64__
// NOLINTBEGIN(portability-simd-intrinsics)
inline void accumulate(Sums<16>& sums, const Words<16>& a, const Words<16>& b) {
  sums += Sums<16>(_mm_madd_epi16(__m128i(a), __m128i(b)));
}

[[gnu::target("avx2")]] inline void accumulate(Sums<32>& sums, const Words<32>& a,
                                               const Words<32>& b) {
  sums += Sums<32>(_mm256_madd_epi16(__m256i(a), __m256i(b)));
}

[[gnu::target("avx512f,avx512bw")]] inline void accumulate(Sums<64>& sums, const Words<64>& a,
                                                           const Words<64>& b) {
  sums += Sums<64>(_mm512_madd_epi16(__m512i(a), __m512i(b)));
}

[[gnu::target("avx512f,avx512vnni")]] inline void accumulate_at_once(Sums<64>& sums,
                                                                     const Words<64>& a,
                                                                     const Words<64>& b) {
  sums = Sums<64>(_mm512_dpwssd_epi32(__m512i(sums), __m512i(a), __m512i(b)));
}

[[gnu::target("avx2")]] inline void repeat(Sums<32>& lanes, const void* word) {
  lanes = Sums<32>(_mm256_set1_epi32(load<int32_t>(word)));
}

[[gnu::target("avx512f")]] inline void repeat(Sums<64>& lanes, const void* word) {
  lanes = Sums<64>(_mm512_set1_epi32(load<int32_t>(word)));
}

[[gnu::target("avx2")]] inline void widen(Sums<32>& lanes, const int16_t* from) {
  lanes = Sums<32>(_mm256_cvtepi16_epi32(load<__m128i>(from)));
}

[[gnu::target("avx512f")]] inline void widen(Sums<64>& lanes, const int16_t* from) {
  const __m256i narrow = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
  lanes = Sums<64>(_mm512_maskz_cvtepi16_epi32(UINT16_MAX, narrow));
}
// NOLINTEND(portability-simd-intrinsics)
#else
inline void accumulate(Sums<16>& sums, const Words<16>& a, const Words<16>& b) {
  for (int i = 0; i < 4; ++i) sums[i] += a[2 * i] * b[2 * i] + a[2 * i + 1] * b[2 * i + 1];
}
#endif

}  // namespace pairs

// A power of two in which values up to a magnitude are integers below 2^bits. It is infinite if
// that magnitude is not finite, and so then are all results. `Ints` is a vector, or one int32.
template <class Floats, class Ints>
Floats unit_for(Ints magnitude_bits, int bits) {
  constexpr int32_t kExponent = 0x7f800000;
  constexpr int32_t kLeast = 27 << 23;  // Keeps the unit a normal number.
  const Ints finite = magnitude_bits < kExponent ? magnitude_bits : Ints() + kExponent;
  const Ints rounded_up = (finite + (1 << (24 - bits))) & kExponent;
  return std::bit_cast<Floats>(rounded_up > kLeast ? rounded_up : Ints() + kLeast) /
         static_cast<float>(1 << (bits - 1));
}

template <class T>
inline constexpr int64_t kElementsPerWord = std::is_integral_v<T> ? 2 : 1;

template <class Floats, class T, bool kVnni = false>
struct Products {
  using V = Floats;
  using Element = T;
  static constexpr bool kInteger = std::is_integral_v<T>;
  static constexpr int64_t kPerWord = kElementsPerWord<T>;
  using Words = Vector<T, sizeof(V)>;
  using Sums = Like<std::conditional_t<kInteger, uint32_t, float>, V>;
  using Ints = Like<int32_t, V>;

  static int64_t words_for(int64_t depth) { return divided_up(depth, kPerWord); }

  template <class Task>
  static void parallel_for(int64_t count, const Task& task) {
#ifdef __x86_64__
    if constexpr (kVnni) {
      run_tasks(run_vnni<Task>, count, task);
    } else
#endif
    {
      parallel_with<V>(count, task);
    }
  }

  template <class Result = Words>
  static Result broadcast(const void* word) {
    pairs::Sums<sizeof(V)> lanes;
    pairs::repeat(lanes, word);
    return Result(lanes);
  }

  static void accumulate(Sums& sums, const Words& a, const Words& b) {
    if constexpr (!kInteger) {
      sums += a * b;
    } else if constexpr (kVnni) {
      accumulate_at_once(sums, a, b);
    } else {
      pairs::accumulate(sums, a, b);
    }
  }

  // An element in each lane. Of an integer lane, words_of() reads the lower half.
  static Sums lanes_at(const T* from) {
    if constexpr (kInteger) {
      Sums lanes;
      pairs::widen(lanes, from);
      return lanes;
    } else {
      return load<V>(from);
    }
  }

  static Sums lanes_of(const V& values, [[maybe_unused]] const V& per_unit) {
    if constexpr (kInteger) {
      return Sums(values * per_unit + kRoundingShift);
    } else {
      return values;
    }
  }

  // From lanes(0), and for integers lanes(1).
  template <class Lanes>
  static Words words_of(const Lanes& lanes) {
    if constexpr (kInteger) {
      return Words((lanes(0) & UINT16_MAX) | lanes(1) << 16U);
    } else {
      return lanes(0);
    }
  }

  static V floats_of(const Sums& sums) {
    if constexpr (kInteger) {
      return __builtin_convertvector(Ints(sums), V);
    } else {
      return sums;
    }
  }

  static Sums quarter_of(const Sums& sums) {
    if constexpr (kInteger) {
      return Sums(Ints(sums) >> 2);
    } else {
      return sums * 0.25F;
    }
  }

 private:
  template <class Wide>
  static void accumulate_at_once([[maybe_unused]] Wide& sums, [[maybe_unused]] const Words& a,
                                 [[maybe_unused]] const Words& b) {
#ifdef __x86_64__
    pairs::accumulate_at_once(sums, a, b);
#endif
  }
};

// Calls use(Products()) for elements of T, with the widest vector that `floats` can fill.
template <class T, class Use>
void with_products(InstructionSet instructions, int64_t floats, const Use& use) {
  with_vector(instructions, floats, [&]<class V>(const V&) {
    if constexpr (std::is_integral_v<T> && sizeof(V) == sizeof(Floats16)) {
      if (instructions >= InstructionSet::kAvx512Vnni) return use(Products<V, T, true>());
    }
    use(Products<V, T>());
  });
}

}  // namespace qat::cpu
