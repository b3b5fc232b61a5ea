#pragma once

// Matrix products on one thread, of operands that are in cache.

#include "core/kernels/cpu/vectors.h"

namespace qat::cpu {

// Rows of the result that stay in registers, for each vector of a panel.
inline constexpr int kTileRows = 6;

template <class V>
inline constexpr int kPanelVectors = sizeof(V) == sizeof(Floats16) ? 4 : 2;

struct MatrixView {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;

  [[nodiscard]] MatrixView transposed() const { return {data, column_stride, row_stride}; }
};

// Some neighbouring vectors of a matrix's columns.
template <class V>
struct Panel {
  Cover<V> columns;
  int64_t first;
  int64_t vectors;

  // Panels are as even as can be, since a narrow one leaves the multipliers idle.
  static int64_t count(Cover<V> columns) {
    return (columns.vectors() + kPanelVectors<V> - 1) / kPanelVectors<V>;
  }

  static Panel of(Cover<V> columns, int64_t index) {
    const Share share(columns.vectors(), count(columns), index);
    return {columns, share.begin, share.end - share.begin};
  }

  // Where it starts in a buffer that holds `depth` rows of each panel.
  [[nodiscard]] int64_t offset(int64_t depth) const { return first * kLanes<V> * depth; }

  // Lays out its part of `depth` rows as multiply() reads them.
  void pack(MatrixView matrix, int64_t depth, float* packed) const {
    const int64_t width = vectors * kLanes<V>;
    for (int64_t top = 0; top < depth; top += kRowsAtOnce) {
      const int64_t rows = std::min(kRowsAtOnce, depth - top);
      for (int64_t vector = 0; vector < vectors; ++vector) {
        const float* from = matrix.data + top * matrix.row_stride +
                            columns.start(first + vector) * matrix.column_stride;
        float* to = packed + top * width + vector * kLanes<V>;
        if (matrix.column_stride == 1) {
          for (int64_t row = 0; row < rows; ++row) {
            store(to + row * width, load<V>(from + row * matrix.row_stride));
          }
          continue;
        }
        for (int64_t lane = 0; lane < kLanes<V>; ++lane, from += matrix.column_stride) {
          for (int64_t row = 0; row < rows; ++row)
            to[row * width + lane] = from[row * matrix.row_stride];
        }
      }
    }
  }

  // A transposed matrix is then read in whole cache lines.
  static constexpr int64_t kRowsAtOnce = 16;
};

template <class V, int kVectors, class Sink>
void multiply_tiles(MatrixView left, int64_t rows, int64_t depth, const float* packed, Sink sink) {
  for (int64_t row = 0; row < rows; row += kTileRows) {
    // A last, short tile computes its last row several times.
    const float* starts[kTileRows];
    unrolled<kTileRows>(
        [&](auto i) { starts[i] = left.data + std::min(row + i, rows - 1) * left.row_stride; });
    V tile[kTileRows][kVectors] = {};
    const float* right = packed;
    for (int64_t at = 0; at < depth * left.column_stride; at += left.column_stride) {
      V factors[kVectors];
      unrolled<kVectors>([&](auto j) { factors[j] = load<V>(right + j * kLanes<V>); });
      right += kVectors * kLanes<V>;
      unrolled<kTileRows>([&](auto i) {
        const float value = starts[i][at];
        unrolled<kVectors>([&](auto j) { tile[i][j] += value * factors[j]; });
      });
    }
    unrolled<kTileRows>([&](auto i) {
      if (row + i < rows) unrolled<kVectors>([&](auto j) { sink(row + i, j, tile[i][j]); });
    });
  }
}

// Calls sink(row, vector in the panel, sums) for the product of `left`, which is rows x depth, with
// a packed panel.
template <class V, class Sink>
void multiply(MatrixView left, int64_t rows, int64_t depth, const Panel<V>& panel,
              const float* packed, const Sink& sink) {
  unrolled<kPanelVectors<V>>([&](auto index) {
    constexpr int kVectors = index + 1;
    if (panel.vectors == kVectors) multiply_tiles<V, kVectors>(left, rows, depth, packed, sink);
  });
}

// A sink that writes the panel's columns of a contiguous matrix.
template <class V>
auto writing_to(float* matrix, const Panel<V>& panel) {
  return [matrix, panel](int64_t row, int64_t vector, const V& sums) {
    store(matrix + row * panel.columns.floats + panel.columns.start(panel.first + vector), sums);
  };
}

// A sink that adds to a packed panel.
template <class V>
auto adding_to(float* packed, const Panel<V>& panel) {
  return [packed, vectors = panel.vectors](int64_t row, int64_t vector, const V& sums) {
    float* at = packed + (row * vectors + vector) * kLanes<V>;
    store(at, load<V>(at) + sums);
  };
}

}  // namespace qat::cpu
