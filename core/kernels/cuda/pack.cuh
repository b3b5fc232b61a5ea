#pragma once

// Neighbouring channels, moved in one access and worked on as floats.

#include <cstring>
#include <type_traits>

#include "core/kernels/cuda/launch.cuh"

namespace qat::gpu {

template <class T>
inline constexpr int kFullWidth = sizeof(uint4) / sizeof(T);

template <int kWidth>
struct Floats {
  float values[kWidth];

  __device__ __forceinline__ float& operator[](int i) { return values[i]; }
  __device__ __forceinline__ float operator[](int i) const { return values[i]; }
};

// 16 or 8 bytes, or one element where the channel count allows neither.
template <class T, int kWidth>
struct Pack {
  using Words = std::conditional_t<kWidth == kFullWidth<T>, uint4, uint2>;
  using Bits = std::conditional_t<kWidth == 1, T, Words>;
  static_assert(sizeof(Bits) == kWidth * sizeof(T));

  Bits bits;

  static __device__ __forceinline__ Pack load(const void* tensor, uint32_t index) {
    return {static_cast<const Bits*>(tensor)[index]};
  }

  static __device__ __forceinline__ void store(void* tensor, uint32_t index,
                                               const Floats<kWidth>& floats) {
    Bits bits;
    if constexpr (kWidth == 1) {
      bits = T(floats[0]);
    } else if constexpr (std::is_same_v<T, float>) {
      memcpy(&bits, floats.values, sizeof bits);
    } else {
      uint32_t words[kWidth / 2];
#pragma unroll
      for (int i = 0; i < kWidth; i += 2) words[i / 2] = narrow(floats[i], floats[i + 1]);
      memcpy(&bits, words, sizeof bits);
    }
    static_cast<Bits*>(tensor)[index] = bits;
  }

  [[nodiscard]] __device__ __forceinline__ Floats<kWidth> floats() const {
    Floats<kWidth> result;
    if constexpr (kWidth == 1) {
      result[0] = static_cast<float>(bits);
    } else if constexpr (std::is_same_v<T, float>) {
      memcpy(result.values, &bits, sizeof bits);
    } else {
      uint32_t words[kWidth / 2];
      memcpy(words, &bits, sizeof bits);
#pragma unroll
      for (int i = 0; i < kWidth; i += 2) widen(words[i / 2], result.values + i);
    }
    return result;
  }

 private:
  // Converting a pair is one instruction.
  static __device__ __forceinline__ uint32_t narrow(float low, float high) {
    uint32_t word;
    if constexpr (std::is_same_v<T, __half>) {
      const __half2 pair = __floats2half2_rn(low, high);
      memcpy(&word, &pair, sizeof word);
    } else {
      const __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
      memcpy(&word, &pair, sizeof word);
    }
    return word;
  }

  static __device__ __forceinline__ void widen(uint32_t word, float* pair) {
    if constexpr (std::is_same_v<T, __half>) {
      pair[0] = __half2float(__ushort_as_half(static_cast<uint16_t>(word)));
      pair[1] = __half2float(__ushort_as_half(static_cast<uint16_t>(word >> 16U)));
    } else {
      pair[0] = __uint_as_float(word << 16U);
      pair[1] = __uint_as_float(word & 0xffff0000U);
    }
  }
};

// kWidth floats from an address that is aligned to them, times `factor`.
template <int kWidth>
__device__ __forceinline__ Floats<kWidth> load_floats(const float* address, float factor = 1) {
  constexpr int kStep = kWidth == 1 ? 1 : kFullWidth<float>;
  Floats<kWidth> result;
#pragma unroll
  for (int start = 0; start < kWidth; start += kStep) {
    const Floats<kStep> part = Pack<float, kStep>::load(address + start, 0).floats();
#pragma unroll
    for (int i = 0; i < kStep; ++i) result[start + i] = part[i] * factor;
  }
  return result;
}

// Calls use(T(), width), where width() is the most channels that one access can move.
template <class Use>
void with_pack(ElementType type, int channels, const Use& use) {
  with_element(type, [&](auto element) {
    constexpr int kWidth = kFullWidth<decltype(element)>;
    if (channels % kWidth == 0) {
      use(element, std::integral_constant<int, kWidth>());
    } else {
      use(element, std::integral_constant<int, 1>());
    }
  });
}

}  // namespace qat::gpu
