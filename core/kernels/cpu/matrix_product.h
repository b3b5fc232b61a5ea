#pragma once

// Matrix products on one thread, of operands that are in cache. P is one of the Products.

#include "core/kernels/cpu/prefetcher.h"
#include "core/kernels/cpu/products.h"

namespace qat::cpu {

// Rows of the result that stay in registers, for each vector of a panel.
inline constexpr int kTileRows = 6;

template <class V>
inline constexpr int kPanelVectors = sizeof(V) == sizeof(Floats16) ? 4 : 2;

// Some neighbouring vectors of a matrix's columns. Packed, each has a slot for each of its lanes.
template <class V>
struct Columns {
  Cover<V> all;
  int64_t first = 0;
  int64_t vectors = all.vectors();

  [[nodiscard]] int64_t start(int64_t vector) const { return all.start(first + vector); }
  [[nodiscard]] int64_t slots() const { return vectors * kLanes<V>; }

  // Parts are as even as can be, since a narrow one leaves the multipliers idle.
  [[nodiscard]] int64_t parts(int64_t most_vectors) const {
    return divided_up(vectors, most_vectors);
  }
  [[nodiscard]] Columns part(int64_t parts, int64_t index) const {
    const Share share(vectors, parts, index);
    return {all, first + share.begin, share.end - share.begin};
  }

  [[nodiscard]] int64_t panels() const { return parts(kPanelVectors<V>); }
  [[nodiscard]] Columns panel(int64_t index) const { return part(panels(), index); }
  // Panels are packed one after another, so this times their depth is where `panel` starts.
  [[nodiscard]] int64_t slots_before(const Columns& panel) const {
    return (panel.first - first) * kLanes<V>;
  }

  // Calls use(slot, column) once for each column that no earlier vector has.
  template <class Use>
  void each_own(const Use& use) const {
    for (int64_t vector = 0; vector < vectors; ++vector) {
      const int64_t own = (first + vector) * kLanes<V> - start(vector);
      for (int64_t lane = own; lane < kLanes<V>; ++lane) {
        use(vector * kLanes<V> + lane, start(vector) + lane);
      }
    }
  }
};

// A product's left operand. A row is a run of words, and the strides count elements.
template <class T>
struct Rows {
  const T* data;
  int64_t row_stride;
  int64_t word_stride = kElementsPerWord<T>;
};

// Writes `depth` rows as rows of words, from lanes(vector)(row).
template <class P, class Lanes>
void pack_rows(int64_t vectors, int64_t depth, typename P::Element* packed, Lanes lanes) {
  constexpr int64_t kStep = kLanes<typename P::Words>;
  for (int64_t vector = 0; vector < vectors; ++vector) {
    const auto of_row = lanes(vector);
    auto* to = packed + vector * kStep;
    int64_t row = 0;
    for (; row + P::kPerWord <= depth; row += P::kPerWord, to += vectors * kStep) {
      store(to, P::words_of([&](int64_t part) { return of_row(row + part); }));
    }
    if (row == depth) continue;
    store(to,
          P::words_of([&](int64_t part) { return part == 0 ? of_row(row) : typename P::Sums(); }));
  }
}

// A panel of a matrix whose rows are `stride` apart.
template <class P>
void pack_panel(const Columns<typename P::V>& panel, const typename P::Element* matrix,
                int64_t stride, int64_t depth, typename P::Element* packed) {
  pack_rows<P>(panel.vectors, depth, packed, [=](int64_t vector) {
    return [stride, column = matrix + panel.start(vector)](int64_t row) {
      return P::lanes_at(column + row * stride);
    };
  });
}

// The same for a matrix whose columns are `stride` apart.
template <class P>
void pack_transposed(const Columns<typename P::V>& panel, const typename P::Element* matrix,
                     int64_t stride, int64_t depth, typename P::Element* packed) {
  constexpr int64_t kWidth = kLanes<typename P::V>;
  constexpr int64_t kWordsAtOnce = 16;  // A cache line.
  const int64_t whole = depth / P::kPerWord;
  const int64_t step = panel.slots() * P::kPerWord;
  for (int64_t top = 0; top < P::words_for(depth); top += kWordsAtOnce) {
    const int64_t end = std::min(top + kWordsAtOnce, whole);
    for (int64_t slot = 0; slot < panel.slots(); ++slot) {
      const auto* from = matrix + (panel.start(slot / kWidth) + slot % kWidth) * stride;
      auto* to = packed + slot * P::kPerWord;
      for (int64_t word = top; word < end; ++word) {
        store(to + word * step, load<uint32_t>(from + word * P::kPerWord));
      }
      if (end == whole && depth % P::kPerWord != 0) {
        to[whole * step] = from[depth - 1];
        to[whole * step + 1] = 0;
      }
    }
  }
}

template <class P, int kRows, int kVectors, class Sink>
void multiply_tile(Rows<typename P::Element> left, int64_t row, int64_t rows, int64_t words,
                   const typename P::Element* right, const Sink& sink) {
  using Words = P::Words;
  // A last, short tile computes its last row several times.
  const typename P::Element* starts[kRows];
  unrolled<kRows>(
      [&](auto i) { starts[i] = left.data + std::min(row + i, rows - 1) * left.row_stride; });
  typename P::Sums tile[kRows][kVectors] = {};
  const int64_t end = words * left.word_stride;
  int64_t at = 0;
  do {
    Words factors[kVectors];
    unrolled<kVectors>([&](auto j) { factors[j] = load<Words>(right + j * kLanes<Words>); });
    right += kVectors * kLanes<Words>;
    unrolled<kRows>([&](auto i) {
      const Words word = P::broadcast(starts[i] + at);
      unrolled<kVectors>([&](auto j) { P::accumulate(tile[i][j], word, factors[j]); });
    });
    at += left.word_stride;
  } while (at < end);
  unrolled<kRows>([&](auto i) {
    if (row + i < rows) unrolled<kVectors>([&](auto j) { sink(row + i, j, tile[i][j]); });
  });
}

// What multiply() tells its prefetcher, over all panels of `columns`.
template <class V>
int64_t work_of(int64_t rows, int64_t words, const Columns<V>& columns) {
  return rows * words * columns.vectors;
}

// Calls sink(row, vector in the panel, sums) for the product of `left` with a packed panel.
template <class P, class Sink>
void multiply(Rows<typename P::Element> left, int64_t rows, int64_t words, int64_t vectors,
              const typename P::Element* packed, Prefetcher& ahead, const Sink sink) {
  unrolled<kPanelVectors<typename P::V>>([&](auto index) {
    constexpr int kVectors = index + 1;
    if (vectors != kVectors) return;
    int64_t row = 0;
    for (; rows - row > 4; row += kTileRows) {
      ahead.step(kTileRows * words * kVectors);
      multiply_tile<P, kTileRows, kVectors>(left, row, rows, words, packed, sink);
    }
    for (; row < rows; row += 2)
      multiply_tile<P, 2, kVectors>(left, row, rows, words, packed, sink);
  });
}

// A sink that writes result(sums) to the panel's columns of a contiguous matrix.
template <class V, class Result>
auto writing_to(float* matrix, const Columns<V>& panel, const Result& result) {
  std::array<int64_t, kPanelVectors<V>> starts = {};
  for (int64_t vector = 0; vector < panel.vectors; ++vector) starts[vector] = panel.start(vector);
  return [=, stride = panel.all.length](int64_t row, int64_t vector, const auto& sums) {
    store(matrix + row * stride + starts[vector], result(sums));
  };
}

// Calls use(first, count) for even blocks of at most `most`, in whole tiles but for the last.
template <class Use>
void each_block(Share range, int64_t most, const Use& use) {
  const int64_t count = range.end - range.begin;
  if (count == 0) return;
  const int64_t size =
      divided_up(divided_up(count, divided_up(count, most)), kTileRows) * kTileRows;
  for (int64_t first = range.begin; first < range.end; first += size) {
    use(first, std::min(size, range.end - first));
  }
}

}  // namespace qat::cpu
