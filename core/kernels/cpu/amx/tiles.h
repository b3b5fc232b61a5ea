#pragma once

// Intel's matrix unit. A tile is 16 lines of 16 words, and a word holds two bf16 or four bytes.

#include <immintrin.h>

#include <array>

#include "core/kernels/cpu/vectors.h"

#define QAT_AMX_TARGET \
  gnu::target("avx512f,avx512vl,avx512dq,avx512bw,avx512bf16,amx-tile,amx-int8,amx-bf16,fma")

namespace qat::cpu::amx {

inline constexpr int64_t kSide = 16;
// Sums are found for a square of two tiles by two, which takes all eight registers.
inline constexpr int64_t kSquare = 2 * kSide;

struct alignas(64) Line {
  std::array<uint32_t, kSide> words;
};

// Of 32-bit sums, row by row.
inline constexpr int64_t kSquareLines = 2 * kSquare;

inline int64_t whole_squares(int64_t count) { return divided_up(count, kSquare) * kSquare; }

// NOLINTBEGIN(portability-simd-intrinsics)

// GCC does not know that tile instructions read memory.
inline void finish_stores() { asm volatile("" ::: "memory"); }

template <class Task>
[[gnu::flatten, QAT_AMX_TARGET]] void run_with_tiles(const Task& task, int64_t index) {
  // oneDNN shapes the same registers in its own way, so each task sets them anew.
  struct alignas(64) Shapes {
    std::array<uint8_t, 16> palette = {1};
    std::array<uint16_t, 16> line_bytes = {64, 64, 64, 64, 64, 64, 64, 64};
    std::array<uint8_t, 16> lines = {16, 16, 16, 16, 16, 16, 16, 16};
  };
  static constexpr Shapes kShapes;
  _tile_loadconfig(&kShapes);
  task(index);
  _tile_release();
}

template <class Task>
void parallel_for(int64_t count, const Task& task) {
  run_tasks(run_with_tiles<Task>, count, task);
}

[[QAT_AMX_TARGET]] inline void clear_sums() {
  finish_stores();
  _tile_zero(0);
  _tile_zero(1);
  _tile_zero(2);
  _tile_zero(3);
}

// A `row_lines` of 0 gives all rows the same sums.
[[QAT_AMX_TARGET]] inline void load_sums(const Line* square, int64_t row_lines = 2) {
  const auto stride = row_lines * static_cast<int64_t>(sizeof(Line));
  finish_stores();
  _tile_loadd(0, square, stride);
  _tile_loadd(1, square + 1, stride);
  _tile_loadd(2, square + kSide * row_lines, stride);
  _tile_loadd(3, square + kSide * row_lines + 1, stride);
}

[[QAT_AMX_TARGET]] inline void store_sums(Line* square) {
  constexpr int64_t kStride = 2 * sizeof(Line);
  _tile_stored(0, square, kStride);
  _tile_stored(1, square + 1, kStride);
  _tile_stored(2, square + kSquare, kStride);
  _tile_stored(3, square + kSquare + 1, kStride);
}

// Adds the product of two tiles of `left` with those at `right` and `second_right`. A line of the
// left is a row, and one of the right has a word for each column. Bytes are unsigned on the left.
// The right passes the first cache by, which so keeps the left.
template <bool kBytes>
[[QAT_AMX_TARGET]] void add_products(const Line* left, const Line* right,
                                     const Line* second_right) {
  constexpr int64_t kStride = sizeof(Line);
  _tile_loadd(4, left, kStride);
  _tile_stream_loadd(6, right, kStride);
  if constexpr (kBytes) {
    _tile_dpbusd(0, 4, 6);
    _tile_stream_loadd(7, second_right, kStride);
    _tile_dpbusd(1, 4, 7);
    _tile_loadd(5, left + kSide, kStride);
    _tile_dpbusd(2, 5, 6);
    _tile_dpbusd(3, 5, 7);
  } else {
    _tile_dpbf16ps(0, 4, 6);
    _tile_stream_loadd(7, second_right, kStride);
    _tile_dpbf16ps(1, 4, 7);
    _tile_loadd(5, left + kSide, kStride);
    _tile_dpbf16ps(2, 5, 6);
    _tile_dpbf16ps(3, 5, 7);
  }
}

// NOLINTEND(portability-simd-intrinsics)

}  // namespace qat::cpu::amx
