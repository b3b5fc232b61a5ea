#pragma once

// The transforms of F(2x2, 3x3), and the tiles that they work on.

#include <array>

#include "core/kernels/cpu/matrix_product.h"
#include "core/kernels/dense_kernels.h"

namespace qat::cpu::winograd {

inline constexpr int64_t kPoints = 16;  // A tile of 2x2 outputs takes 4x4 products.
inline constexpr int64_t kBlockTiles = 60;

// Each is a matrix of Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks" (2016).
inline constexpr auto kInputToPoints = [](const auto& d) {  // B transposed.
  return std::array{d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
};
inline constexpr auto kWeightsToPoints = [](const auto& g) {  // Twice G.
  return std::array{g[0] + g[0], g[0] + g[2] + g[1], g[0] + g[2] - g[1], g[2] + g[2]};
};
inline constexpr auto kPointsToWeights = [](const auto& u) {  // G transposed.
  return std::array{u[0] + (u[1] + u[2]) * 0.5F, (u[1] - u[2]) * 0.5F, u[3] + (u[1] + u[2]) * 0.5F};
};
inline constexpr auto kOutputToPoints = [](const auto& y) {  // A.
  return std::array{y[0], y[0] + y[1], y[0] - y[1], -y[1]};
};
inline constexpr auto kPointsToOutput = [](const auto& m) {  // A transposed.
  return std::array{m[0] + m[1] + m[2], m[1] - m[2] - m[3]};
};

// Applies `matrix` along both axes of the square that get(y, x) reads, and calls put(y, x, value).
template <int kFrom, class Matrix, class Get, class Put>
void transform(const Matrix& matrix, const Get& get, const Put& put) {
  using Line = std::array<decltype(get(0, 0)), kFrom>;
  using Result = decltype(matrix(Line()));
  constexpr int kTo = std::tuple_size_v<Result>;
  Result rows[kFrom];
  unrolled<kFrom>([&](auto y) {
    Line row;
    unrolled<kFrom>([&](auto x) { row[x] = get(y, x); });
    rows[y] = matrix(row);
  });
  unrolled<kTo>([&](auto x) {
    Line column;
    unrolled<kFrom>([&](auto y) { column[y] = rows[y][x]; });
    const Result result = matrix(column);
    unrolled<kTo>([&](auto y) { put(y, x, result[y]); });
  });
}

// A matrix for each point.
template <class T>
class Points {
 public:
  explicit Points(int64_t count) : stride_(count + kStagger), scratch_(kPoints * stride_) {}

  [[nodiscard]] T* matrix(int64_t point) const { return scratch_.at(point * stride_); }

  template <class V>
  [[nodiscard]] auto reader(int64_t offset) const {
    return [at = scratch_.at(offset), stride = stride_](int64_t y, int64_t x) {
      return load<V>(at + (4 * y + x) * stride);
    };
  }

  [[nodiscard]] auto writer(int64_t offset) const {
    return [at = scratch_.at(offset), stride = stride_](int64_t y, int64_t x, const auto& value) {
      store(at + (4 * y + x) * stride, value);
    };
  }

 private:
  // Keeps the matrices out of each other's cache sets.
  static constexpr int64_t kStagger = 64 / sizeof(T);

  int64_t stride_;
  Scratch<T> scratch_;
};

// The 4x4 pixels of an NHWC tensor that a tile reads. Its outputs are the 2x2 in their middle.
struct Tile {
  int64_t first_pixel = 0;
  int64_t width = 0;
  unsigned present = 0;  // A bit for each pixel that is not in the padding.

  [[nodiscard]] bool has(int64_t y, int64_t x) const { return (present >> (4 * y + x) & 1U) != 0; }
  [[nodiscard]] int64_t pixel(int64_t y, int64_t x) const { return first_pixel + y * width + x; }

  // read(address), or zero in the padding.
  template <class T, class Read>
  [[nodiscard]] auto at(int64_t y, int64_t x, const T* tensor, int64_t channels,
                        const Read& read) const {
    return has(y, x) ? read(tensor + pixel(y, x) * channels) : decltype(read(tensor))();
  }
};

// A block's tiles, and an empty one to make the last word whole.
using Tiles = std::array<Tile, kBlockTiles + 1>;

// Counts tiles, and their rows, through all the images.
class Tiling {
 public:
  explicit Tiling(const DenseShape& shape)
      : shape_(shape), across_((shape.width + 1) / 2), down_((shape.height + 1) / 2) {}

  [[nodiscard]] int64_t across() const { return across_; }
  [[nodiscard]] int64_t rows() const { return shape_.images * down_; }
  [[nodiscard]] int64_t tiles() const { return rows() * across_; }
  [[nodiscard]] int64_t pixels_before(int64_t row) const {
    return (row / down_ * shape_.height + row % down_ * 2) * shape_.width;
  }

  [[nodiscard]] Tiles block(int64_t first, int64_t count) const {
    Tiles tiles = {};
    for (int64_t i = 0; i < count; ++i) {
      const int64_t row = (first + i) / across_;
      const int64_t left = (first + i) % across_ * 2;
      tiles[i] = {pixels_before(row) + left - shape_.width - 1, shape_.width,
                  inside(left, shape_.width, 1) * inside(row % down_ * 2, shape_.height, 4)};
    }
    return tiles;
  }

 private:
  // Bits that are `spacing` apart, for the four places from the one before `first`.
  static unsigned inside(int64_t first, int64_t length, unsigned spacing) {
    unsigned bits = 0;
    for (unsigned i = 0; i < 4; ++i) {
      if (first + i >= 1 && first + i <= length) bits |= 1U << (i * spacing);
    }
    return bits;
  }

  DenseShape shape_;
  int64_t across_;
  int64_t down_;
};

}  // namespace qat::cpu::winograd
