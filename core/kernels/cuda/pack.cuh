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

// 16 bytes, or one element where the channel count does not allow that.
template <class T, int kWidth>
struct Pack {
  static_assert(kWidth == 1 || kWidth == kFullWidth<T>);
  using Bits = std::conditional_t<kWidth == 1, T, uint4>;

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
      bits = {narrow(floats[0], floats[1]), narrow(floats[2], floats[3]),
              narrow(floats[4], floats[5]), narrow(floats[6], floats[7])};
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
      widen(bits.x, result.values);
      widen(bits.y, result.values + 2);
      widen(bits.z, result.values + 4);
      widen(bits.w, result.values + 6);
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
