#pragma once

// What the forward pass and the input's gradient share: each pixel's window times the weights.

#include "core/kernels/cpu/amx/lattice.h"
#include "core/kernels/cpu/amx/lines.h"

namespace qat::cpu::amx {

// Half of the second cache holds a block's pixels and results, and a quarter some of the weights.
inline constexpr int64_t kCachedLines = 8192;

// The positions of a block, if each takes so many lines. A halo is packed twice, so blocks that
// have one are longer.
inline int64_t block_positions(const Lattice& lattice, int64_t lines) {
  constexpr int64_t kFewestBlocks = 16;
  const int64_t wanted = std::max(8 * lattice.halo(), kCachedLines / 4 / lines);
  return std::max(4 * kSquare, std::min({wanted, 2 * kCachedLines / lines,
                                         lattice.positions() / kFewestBlocks}));
}

// Packed weights. A step is a pair of tiles for each square of columns.
template <bool kBytes>
class PixelProduct {
 public:
  // For each step, `distances` says how many lines from a position's own its left operand lies.
  PixelProduct(std::vector<int64_t> distances, int64_t columns)
      : distances_(std::move(distances)),
        columns_(columns),
        weights_(whole_squares(columns) * steps()) {}

  [[nodiscard]] int64_t steps() const { return std::ssize(distances_); }
  [[nodiscard]] int64_t squares() const { return divided_up(columns_, kSquare); }
  [[nodiscard]] int64_t work_for(int64_t positions) const {
    return positions / kSquare * squares() * steps();
  }

  [[nodiscard]] Line* tiles(int64_t square, int64_t step) const {
    return weights_.at((square * steps() + step) * kSquare);
  }

  // Sums of bytes begin at `starts`, if that is not null. Those of bf16 are multiplied by `factor`.
  void multiply(const Line* left, std::span<float* const> results, const Line* starts, float factor,
                Prefetcher& ahead) const {
    const int64_t at_once = std::max<int64_t>(kCachedLines / (kSquare * (steps() + 1)), 1);
    std::array<Line, kSquareLines> sums;
    for (int64_t first = 0; first < squares(); first += at_once) {
      for (int64_t row = 0; row < std::ssize(results); row += kSquare) {
        for (int64_t square = first; square < std::min(first + at_once, squares()); ++square) {
          starts != nullptr ? load_sums(starts + 2 * square, 0) : clear_sums();
          const Line* right = tiles(square, 0);
          for (const int64_t distance : distances_) {
            add_products<kBytes>(left + row + distance, right, right + kSide);
            right += kSquare;
            ahead.step(1);
          }
          store_sums(sums.data());
          write(sums.data(), &results[row], square * kSquare, factor);
        }
      }
    }
  }

 private:
  void write(const Line* sums, float* const* rows, int64_t column, float factor) const {
    const uint32_t lanes = first_lanes(columns_ - column);
    for (int64_t row = 0; row < kSquare; ++row) {
      float* to = rows[row] + column;
      unrolled<2>([&](auto half) {
        const auto values = load<Floats16>(sums + 2 * row + half);
        store_lanes(to + half * kSide, kBytes ? values : values * factor, lanes >> half * kSide);
      });
    }
  }

  std::vector<int64_t> distances_;
  int64_t columns_;
  Scratch<Line> weights_;
};

}  // namespace qat::cpu::amx
