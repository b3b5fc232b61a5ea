#include "core/kernels/cpu/winograd.h"

#include <array>
#include <vector>

#include "core/kernels/cpu/matrix_product.h"

namespace qat::cpu::winograd {
namespace {

constexpr int64_t kPoints = 16;  // A tile of 2x2 outputs takes 4x4 products for each channel pair.
constexpr int64_t kBlockTiles = 48;
constexpr int64_t kFewestChannels = 32;
constexpr int64_t kFewestTasks = 32;
// Keeps the matrices of the 16 points out of each other's cache sets.
constexpr int64_t kStagger = 16;

// Each is a matrix of Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks" (2016).
constexpr auto kInputToPoints = [](const auto& d) {  // B transposed.
  return std::array{d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]};
};
constexpr auto kWeightsToPoints = [](const auto& g) {  // G.
  return std::array{g[0], (g[0] + g[2] + g[1]) * 0.5F, (g[0] + g[2] - g[1]) * 0.5F, g[2]};
};
constexpr auto kPointsToWeights = [](const auto& u) {  // G transposed.
  return std::array{u[0] + (u[1] + u[2]) * 0.5F, (u[1] - u[2]) * 0.5F, u[3] + (u[1] + u[2]) * 0.5F};
};
constexpr auto kOutputToPoints = [](const auto& y) {  // A.
  return std::array{y[0], y[0] + y[1], y[0] - y[1], -y[1]};
};
constexpr auto kPointsToOutput = [](const auto& m) {  // A transposed.
  return std::array{m[0] + m[1] + m[2], m[1] - m[2] - m[3]};
};

// Applies `matrix` along both axes of the square that get(y, x) reads, and calls put(y, x, value).
template <class V, int kFrom, class Matrix, class Get, class Put>
void transform(const Matrix& matrix, const Get& get, const Put& put) {
  using Line = std::array<V, kFrom>;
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
class Points {
 public:
  explicit Points(int64_t floats) : stride_(floats + kStagger), scratch_(kPoints * stride_) {}

  [[nodiscard]] float* matrix(int64_t point) const { return scratch_.at(point * stride_); }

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
  int64_t stride_;
  Scratch scratch_;
};

// Pixels of an NHWC tensor, counted from a corner that may lie in the padding.
struct Tile {
  int64_t first_pixel;
  int64_t top;
  int64_t left;
  int64_t height;
  int64_t width;

  [[nodiscard]] bool has(int64_t y, int64_t x) const {
    return static_cast<uint64_t>(top + y) < static_cast<uint64_t>(height) &&
           static_cast<uint64_t>(left + x) < static_cast<uint64_t>(width);
  }

  [[nodiscard]] Tile with_padding() const {
    return {first_pixel - width - 1, top - 1, left - 1, height, width};
  }

  template <class V>
  [[nodiscard]] auto reader(const float* tensor, int64_t channels) const {
    return [tile = *this, tensor, channels](int64_t y, int64_t x) {
      if (!tile.has(y, x)) return V();
      return load<V>(tensor + (tile.first_pixel + y * tile.width + x) * channels);
    };
  }

  [[nodiscard]] auto writer(float* tensor, int64_t channels) const {
    return [tile = *this, tensor, channels](int64_t y, int64_t x, const auto& value) {
      if (tile.has(y, x)) store(tensor + (tile.first_pixel + y * tile.width + x) * channels, value);
    };
  }
};

class Tiling {
 public:
  explicit Tiling(const DenseShape& shape)
      : shape_(shape), across_((shape.width + 1) / 2), down_((shape.height + 1) / 2) {}

  [[nodiscard]] int64_t tiles() const { return shape_.images * down_ * across_; }
  [[nodiscard]] int64_t blocks() const { return (tiles() + kBlockTiles - 1) / kBlockTiles; }
  [[nodiscard]] int64_t tiles_in(int64_t block) const {
    return std::min(kBlockTiles, tiles() - block * kBlockTiles);
  }

  // Calls use(position in the block, tile).
  template <class Use>
  void each(int64_t block, const Use& use) const {
    const int64_t first = block * kBlockTiles;
    int64_t image = first / across_ / down_;
    int64_t top = first / across_ % down_ * 2;
    int64_t left = first % across_ * 2;
    for (int64_t i = 0, count = tiles_in(block); i < count; ++i) {
      use(i, Tile{(image * shape_.height + top) * shape_.width + left, top, left, shape_.height,
                  shape_.width});
      left = left + 2 < shape_.width ? left + 2 : 0;
      if (left == 0) top = top + 2 < shape_.height ? top + 2 : 0;
      if (left == 0 && top == 0) ++image;
    }
  }

 private:
  DenseShape shape_;
  int64_t across_;
  int64_t down_;
};

template <class V>
constexpr int64_t kPanelFloats = kPanelVectors<V> * kLanes<V>;

// The weights as a matrix from `from` channels to `to` channels, for each tap.
struct Taps {
  MatrixView first;
  int64_t tap_stride;
  int64_t from;
  int64_t to;
};

template <class V>
Points pack_weights(const Taps& taps) {
  const Cover<V> columns = {taps.to};
  Points packed(taps.from * columns.vectors() * kLanes<V>);
  parallel_with<V>(Panel<V>::count(columns), [&](int64_t index) {
    const Panel<V> panel = Panel<V>::of(columns, index);
    const int64_t floats = taps.from * panel.vectors * kLanes<V>;
    const Scratch plain(9 * floats);
    MatrixView matrix = taps.first;
    for (int64_t tap = 0; tap < 9; ++tap) {
      matrix.data = taps.first.data + tap * taps.tap_stride;
      panel.pack(matrix, taps.from, plain.at(tap * floats));
    }
    for (int64_t at = 0; at < floats; at += kLanes<V>) {
      transform<V, 3>(
          kWeightsToPoints,
          [&](int64_t y, int64_t x) { return load<V>(plain.at((3 * y + x) * floats + at)); },
          packed.writer(panel.offset(taps.from) + at));
    }
  });
  return packed;
}

template <class V>
void convolve(const Tiling& tiling, const Taps& taps, const float* input, float* output) {
  const Points weights = pack_weights<V>(taps);
  const Cover<V> inputs = {taps.from};
  const Cover<V> outputs = {taps.to};
  parallel_with<V>(tiling.blocks(), [&](int64_t block) {
    const Points points(kBlockTiles * taps.from);
    const Points products(kBlockTiles * kPanelFloats<V>);
    tiling.each(block, [&](int64_t i, const Tile& tile) {
      for (int64_t vector = 0; vector < inputs.vectors(); ++vector) {
        const int64_t channel = inputs.start(vector);
        transform<V, 4>(kInputToPoints, tile.with_padding().reader<V>(input + channel, taps.from),
                        points.writer(i * taps.from + channel));
      }
    });
    for (int64_t index = 0; index < Panel<V>::count(outputs); ++index) {
      const Panel<V> panel = Panel<V>::of(outputs, index);
      for (int64_t point = 0; point < kPoints; ++point) {
        multiply({points.matrix(point), taps.from, 1}, tiling.tiles_in(block), taps.from, panel,
                 weights.matrix(point) + panel.offset(taps.from),
                 [to = products.matrix(point)](int64_t row, int64_t vector, const V& sums) {
                   store(to + row * kPanelFloats<V> + vector * kLanes<V>, sums);
                 });
      }
      tiling.each(block, [&](int64_t i, const Tile& tile) {
        for (int64_t vector = 0; vector < panel.vectors; ++vector) {
          transform<V, 4>(kPointsToOutput,
                          products.reader<V>(i * kPanelFloats<V> + vector * kLanes<V>),
                          tile.writer(output + outputs.start(panel.first + vector), taps.to));
        }
      });
    }
  });
}

// The points of the weight gradient between one panel of outputs and one of inputs.
template <class V>
void sum_points(const Tiling& tiling, Share blocks, const Panel<V>& outputs, const float* gradient,
                const Panel<V>& inputs, const float* input, const Points& sums) {
  const int64_t rows = outputs.vectors * kLanes<V>;
  const int64_t columns = inputs.vectors * kLanes<V>;
  const Points of_gradient(kBlockTiles * rows);
  const Points of_input(kBlockTiles * columns);
  for (int64_t point = 0; point < kPoints; ++point) {
    std::fill_n(sums.matrix(point), rows * columns, 0.0F);
  }
  for (int64_t block = blocks.begin; block < blocks.end; ++block) {
    tiling.each(block, [&](int64_t i, const Tile& tile) {
      for (int64_t vector = 0; vector < outputs.vectors; ++vector) {
        const float* from = gradient + outputs.columns.start(outputs.first + vector);
        transform<V, 2>(kOutputToPoints, tile.reader<V>(from, outputs.columns.floats),
                        of_gradient.writer(i * rows + vector * kLanes<V>));
      }
      for (int64_t vector = 0; vector < inputs.vectors; ++vector) {
        const float* from = input + inputs.columns.start(inputs.first + vector);
        transform<V, 4>(kInputToPoints, tile.with_padding().reader<V>(from, inputs.columns.floats),
                        of_input.writer(i * columns + vector * kLanes<V>));
      }
    });
    for (int64_t point = 0; point < kPoints; ++point) {
      multiply({of_gradient.matrix(point), 1, rows}, rows, tiling.tiles_in(block), inputs,
               of_input.matrix(point), adding_to(sums.matrix(point), inputs));
    }
  }
}

template <class V>
void find_weight_gradient(const DenseShape& shape, const float* input, const float* gradient,
                          float* weight_gradient) {
  const Tiling tiling(shape);
  const Cover<V> inputs = {shape.inputs};
  const Cover<V> outputs = {shape.outputs};
  const int64_t across = Panel<V>::count(inputs);
  const int64_t pairs = across * Panel<V>::count(outputs);
  const int64_t chunks = std::clamp<int64_t>(kFewestTasks / pairs, 1, (tiling.blocks() + 3) / 4);
  std::vector<Points> partials;
  partials.reserve(pairs * chunks);
  while (std::ssize(partials) < pairs * chunks) {
    partials.emplace_back(kPanelFloats<V> * kPanelFloats<V>);
  }
  parallel_with<V>(pairs * chunks, [&](int64_t task) {
    const int64_t pair = task % pairs;
    sum_points(tiling, Share(tiling.blocks(), chunks, task / pairs),
               Panel<V>::of(outputs, pair / across), gradient, Panel<V>::of(inputs, pair % across),
               input, partials[task]);
  });
  // Panels overlap where a cover does, so each output's row is written by one task only.
  parallel_with<V>(Panel<V>::count(outputs), [&](int64_t index) {
    const Panel<V> rows = Panel<V>::of(outputs, index);
    for (int64_t slot = 0; slot < rows.vectors * kLanes<V>; ++slot) {
      const int64_t vector = rows.first + slot / kLanes<V>;
      const int64_t output = outputs.start(vector) + slot % kLanes<V>;
      if (output < vector * kLanes<V>) continue;
      for (int64_t pair = index * across; pair < (index + 1) * across; ++pair) {
        const Panel<V> columns = Panel<V>::of(inputs, pair % across);
        for (int64_t column = 0; column < columns.vectors; ++column) {
          const int64_t at = (slot * columns.vectors + column) * kLanes<V>;
          float* to =
              weight_gradient + output * shape.fan_in() + inputs.start(columns.first + column);
          const auto total = [&](int64_t y, int64_t x) {
            V sum = {};
            for (int64_t task = pair; task < pairs * chunks; task += pairs) {
              sum += partials[task].reader<V>(at)(y, x);
            }
            return sum;
          };
          transform<V, 4>(kPointsToWeights, total, [&](int64_t y, int64_t x, const V& value) {
            store(to + (3 * y + x) * shape.inputs, value);
          });
        }
      }
    }
  });
}

}  // namespace

// With few tiles, transforming and reading the weights costs more than the products save.
bool is_faster(const DenseShape& shape) {
  return shape.size == 3 && shape.stride == 1 &&
         std::min(shape.inputs, shape.outputs) >= kFewestChannels &&
         Tiling(shape).tiles() >= std::max(shape.inputs, shape.outputs);
}

void forward(InstructionSet instructions, const DenseShape& shape, const float* input,
             const float* weights, float* output) {
  const Taps taps = {{weights, 1, shape.fan_in()}, shape.inputs, shape.inputs, shape.outputs};
  with_vector(instructions, kFewestChannels,
              [&]<class V>(const V&) { convolve<V>(Tiling(shape), taps, input, output); });
}

void backward(InstructionSet instructions, const DenseShape& shape, const float* input,
              const float* weights, const float* gradient, float* input_gradient,
              float* weight_gradient) {
  // The input's gradient is a convolution too, with the taps reversed and the channels swapped.
  const Taps reversed = {
      {weights + 8 * shape.inputs, shape.fan_in(), 1}, -shape.inputs, shape.outputs, shape.inputs};
  with_vector(instructions, kFewestChannels, [&]<class V>(const V&) {
    if (input_gradient != nullptr) convolve<V>(Tiling(shape), reversed, gradient, input_gradient);
    find_weight_gradient<V>(shape, input, gradient, weight_gradient);
  });
}

}  // namespace qat::cpu::winograd
