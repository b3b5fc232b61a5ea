#include "data/augment/fast_resize.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <array>
#include <vector>

#include "data/augment/resize_taps.h"

namespace qat {

#ifdef __x86_64__
namespace {

// The multiply-add instruction takes two taps at a time, with weights of 16 bits. Ours have 24, so
// each is applied in two parts.
constexpr int kLowBits = 8;

struct TapPair {
  int32_t high = 0;
  int32_t low = 0;
};

TapPair tap_pair(const AxisTaps& taps, int64_t pixel, int64_t tap) {
  const auto join = [](int32_t first, int32_t second) {
    return static_cast<int32_t>((static_cast<uint32_t>(second) << 16U) |
                                static_cast<uint16_t>(first));
  };
  const int32_t first = taps.weight(pixel, tap);
  const int32_t second = taps.weight(pixel, tap + 1);
  constexpr int32_t kMask = (1 << kLowBits) - 1;
  return {join(first >> kLowBits, second >> kLowBits), join(first & kMask, second & kMask)};
}

struct Weights {
  __m256i high;
  __m256i low;
};

// Eight weighted sums.
struct Sums {
  __m256i high = {};
  __m256i low = {};

  [[gnu::target("avx2")]] void add(__m256i value_pairs, const Weights& weights) {
    high = _mm256_add_epi32(high, _mm256_madd_epi16(value_pairs, weights.high));
    low = _mm256_add_epi32(low, _mm256_madd_epi16(value_pairs, weights.low));
  }

  [[nodiscard, gnu::target("avx2")]] __m256i rounded() const {
    const __m256i total = _mm256_add_epi32(_mm256_slli_epi32(high, kLowBits), low);
    return _mm256_srai_epi32(_mm256_add_epi32(total, _mm256_set1_epi32(kHalfWeight)), kWeightBits);
  }
};

[[gnu::target("avx2")]] __m128i load(const uint8_t* bytes) {
  return _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes));
}

// A row is resized four pixels at a time: the first and third in one vector, the others in another.
constexpr int64_t kQuad = 4;
// One load holds the source pixels of this many taps.
constexpr int64_t kTapsPerLoad = 4;

// The weights of one load for the two pixels of one vector.
struct alignas(sizeof(__m256i)) LoadWeights {
  Weights first_pair;
  Weights second_pair;
};

struct ColumnPlan {
  int64_t loads = 0;
  std::vector<std::array<int64_t, kQuad>> offsets;  // In bytes, for each quad.
  std::vector<LoadWeights> weights;                 // By quad, load and vector.
};

[[gnu::target("avx2")]] Weights lane_weights(TapPair left, TapPair right) {
  return {_mm256_setr_m128i(_mm_set1_epi32(left.high), _mm_set1_epi32(right.high)),
          _mm256_setr_m128i(_mm_set1_epi32(left.low), _mm_set1_epi32(right.low))};
}

[[gnu::target("avx2")]] ColumnPlan plan_columns(const AxisTaps& taps, bool mirror) {
  const int64_t width = std::ssize(taps.first);
  ColumnPlan plan = {.loads = (taps.length + kTapsPerLoad - 1) / kTapsPerLoad};
  plan.offsets.resize((width + kQuad - 1) / kQuad);
  plan.weights.resize(plan.offsets.size() * plan.loads * 2);
  LoadWeights* weights = plan.weights.data();
  for (int64_t quad = 0; quad < std::ssize(plan.offsets); ++quad) {
    std::array<int64_t, kQuad> pixels = {};
    for (int64_t at = 0; at < kQuad; ++at) {
      const int64_t x = std::min(quad * kQuad + at, width - 1);
      pixels[at] = mirror ? width - 1 - x : x;
      plan.offsets[quad][at] = taps.first[pixels[at]] * kImageChannels;
    }
    for (int64_t tap = 0; tap < taps.length; tap += kTapsPerLoad) {
      for (const int left : {0, 1}) {
        const int64_t first = pixels[left];
        const int64_t second = pixels[left + 2];
        *weights++ = {
            lane_weights(tap_pair(taps, first, tap), tap_pair(taps, second, tap)),
            lane_weights(tap_pair(taps, first, tap + 2), tap_pair(taps, second, tap + 2))};
      }
    }
  }
  return plan;
}

[[gnu::target("avx2")]] void add_load(Sums& sums, const uint8_t* left, const uint8_t* right,
                                      const LoadWeights& weights) {
  // Red, green and blue of two neighbours, each pair as two 16-bit numbers.
  const __m256i first_pair = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(0, -1, 3, -1, 1, -1, 4, -1, 2, -1, 5, -1, -1, -1, -1, -1));
  const __m256i second_pair = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(6, -1, 9, -1, 7, -1, 10, -1, 8, -1, 11, -1, -1, -1, -1, -1));
  const __m256i bytes = _mm256_setr_m128i(load(left), load(right));
  sums.add(_mm256_shuffle_epi8(bytes, first_pair), weights.first_pair);
  sums.add(_mm256_shuffle_epi8(bytes, second_pair), weights.second_pair);
}

// Reads and writes up to 13 bytes past the rows' ends. `kLoads` is plan.loads, or 0 for any.
template <int64_t kLoads>
[[gnu::target("avx2")]] void resize_row(const uint8_t* source, const ColumnPlan& plan,
                                        uint8_t* result) {
  const __m128i without_gaps =
      _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1);
  const int64_t loads = kLoads > 0 ? kLoads : plan.loads;
  const LoadWeights* weights = plan.weights.data();
  for (const std::array<int64_t, kQuad>& offsets : plan.offsets) {
    Sums even;
    Sums odd;
    for (int64_t at = 0; at < loads; ++at, weights += 2) {
      const uint8_t* pixels = source + at * kTapsPerLoad * kImageChannels;
      add_load(even, pixels + offsets[0], pixels + offsets[2], weights[0]);
      add_load(odd, pixels + offsets[1], pixels + offsets[3], weights[1]);
    }
    const __m256i words = _mm256_packs_epi32(even.rounded(), odd.rounded());
    const __m128i bytes =
        _mm_packus_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
    _mm_storeu_si128(reinterpret_cast<__m128i*>(result), _mm_shuffle_epi8(bytes, without_gaps));
    result += kQuad * kImageChannels;
  }
}

constexpr int64_t kBlendBytes = sizeof(__m128i);

// Sums the rows of `band` from its first on, two for each of `pairs`.
[[gnu::target("avx2")]] void blend_rows(const ImageView& band, const std::vector<TapPair>& pairs,
                                        uint8_t* result) {
  const int64_t row_bytes = band.extent.width * kImageChannels;
  for (int64_t next = 0; next < row_bytes; next += kBlendBytes) {
    const int64_t at = std::min(next, row_bytes - kBlendBytes);
    Sums front;
    Sums back;
    const uint8_t* values = band.pixels + at;
    for (const TapPair& pair : pairs) {
      const Weights weights = {_mm256_set1_epi32(pair.high), _mm256_set1_epi32(pair.low)};
      const __m256i upper = _mm256_cvtepu8_epi16(load(values));
      const __m256i lower = _mm256_cvtepu8_epi16(load(values + band.stride));
      front.add(_mm256_unpacklo_epi16(upper, lower), weights);
      back.add(_mm256_unpackhi_epi16(upper, lower), weights);
      values += 2 * band.stride;
    }
    const __m256i words = _mm256_packs_epi32(front.rounded(), back.rounded());
    _mm_storeu_si128(
        reinterpret_cast<__m128i*>(result + at),
        _mm_packus_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1)));
  }
}

void resize_with_avx2(const ImageView& source, const Resizing& resizing, uint8_t* result,
                      int64_t stride, Image& band) {
  const auto& [resized, window, interpolation, mirror] = resizing;
  const ColumnPlan columns = plan_columns(
      axis_taps(source.extent.width, resized.width, window.left, window.width, interpolation),
      mirror);
  const AxisTaps rows =
      axis_taps(source.extent.height, resized.height, window.top, window.height, interpolation);

  const int64_t top = rows.first.front();
  const int64_t height = rows.first.back() + rows.length - top;
  // An odd number of taps reads one more row, with a weight of 0.
  band.reset({.width = window.width, .height = height + 1});
  const auto resize = columns.loads == 1 ? resize_row<1> : resize_row<0>;
  for (int64_t y = 0; y < height; ++y) resize(source.row(top + y), columns, band.row(y));

  std::vector<TapPair> pairs((rows.length + 1) / 2);
  for (int64_t y = 0; y < window.height; ++y) {
    for (int64_t at = 0; at < std::ssize(pairs); ++at) pairs[at] = tap_pair(rows, y, 2 * at);
    blend_rows(band.view().part({0, rows.first[y] - top, window.width, rows.length}), pairs,
               result + y * stride);
  }
}

}  // namespace
#endif

void fast_resize(const ImageView& source, const Resizing& resizing, uint8_t* result, int64_t stride,
                 [[maybe_unused]] Image& scratch) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && resizing.window.width * kImageChannels >= kBlendBytes) {
    resize_with_avx2(source, resizing, result, stride, scratch);
    return;
  }
#endif
  exact_resize(source, resizing, result, stride);
}

}  // namespace qat
