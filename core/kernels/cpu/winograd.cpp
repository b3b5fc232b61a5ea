#include <functional>
#include <vector>

#include "core/kernels/cpu/convolution.h"
#include "core/kernels/cpu/integer_gradients.h"
#include "core/kernels/cpu/winograd_tiles.h"

namespace qat::cpu::winograd {
namespace {

constexpr int64_t kFewestChannels = 32;
constexpr int64_t kFewestTasks = 32;
constexpr int64_t kFewestTilesATask = 48;
// The weight gradient's tasks take so many inputs and as many outputs.
constexpr int64_t kGroupChannels = 64;
// A point is the sum of four values, and the outputs come four times too large.
constexpr int kTransformBits = 2;
constexpr int kTileGradientBits = kGradientBits - kTransformBits;
constexpr int64_t kMostStepInputs = (INT32_MAX >> kTransformBits) / (9 * kMostSteps * kMostSteps);
static_assert((kBlockTiles * kMostSteps) << (kTransformBits + kGradientBits) <= INT32_MAX);

// The input's gradient is a convolution too, with the taps reversed and the channels swapped.
enum class Direction : uint8_t { kForward, kBackward };

// Is given the pixels of the output that a chunk has completed.
using PixelsDone = std::function<void(int64_t chunk, int64_t first, int64_t count)>;

int64_t chunks_of(const Tiling& tiling) {
  return std::clamp<int64_t>(tiling.tiles() / kFewestTilesATask, 1,
                             std::min(kMaxChunks, tiling.rows()));
}

template <class P>
class Convolver {
 public:
  using V = P::V;
  using T = P::Element;
  using Words = P::Words;

  Convolver(const Convolution<T>& layer, Direction direction)
      : tiling_(layer.shape),
        from_(direction == Direction::kForward ? layer.shape.inputs : layer.shape.outputs),
        to_{{direction == Direction::kForward ? layer.shape.outputs : layer.shape.inputs}},
        depth_(P::words_for(from_) * P::kPerWord),
        weights_(depth_ * to_.slots()) {
    P::parallel_for(to_.panels(), [&](int64_t index) { pack(layer, direction, to_.panel(index)); });
  }

  // It leaves Sums in `output`.
  void run(const T* input, float* output, const PixelsDone& done) const {
    P::parallel_for(chunks_of(tiling_), [&](int64_t chunk) {
      const Points<T> points(kBlockTiles * depth_);
      const Points<float> products(kBlockTiles * kPanelSlots);
      const Share tiles = Share(tiling_.rows(), chunks_of(tiling_), chunk).scaled(tiling_.across());
      each_block(tiles, kBlockTiles, [&](int64_t first, int64_t count) {
        convolve(tiling_.block(first, count), count, input, points, products, output);
        const int64_t begin = tiling_.pixels_before(first / tiling_.across());
        done(chunk, begin, tiling_.pixels_before((first + count) / tiling_.across()) - begin);
      });
    });
  }

 private:
  static constexpr int64_t kPanelSlots = kPanelVectors<V> * kLanes<V>;

  void pack(const Convolution<T>& layer, Direction direction, const Columns<V>& panel) const {
    const DenseShape& shape = layer.shape;
    const int64_t size = depth_ * panel.slots();
    const Scratch<T> plain(9 * size);
    for (int64_t tap = 0; tap < 9; ++tap) {
      const T* matrix = layer.weights + tap * shape.inputs;
      if (direction == Direction::kForward) {
        pack_transposed<P>(panel, matrix, shape.fan_in(), from_, plain.at(tap * size));
      } else {
        pack_panel<P>(panel, matrix, shape.fan_in(), from_, plain.at((8 - tap) * size));
      }
    }
    for (int64_t at = 0; at < size; at += kLanes<Words>) {
      transform<3>(
          kWeightsToPoints,
          [&](int64_t y, int64_t x) { return load<Words>(plain.at((3 * y + x) * size + at)); },
          weights_.writer(to_.slots_before(panel) * depth_ + at));
    }
  }

  void convolve(const Tiles& tiles, int64_t count, const T* input, const Points<T>& points,
                const Points<float>& products, float* output) const {
    const Cover<Words> inputs = {from_};
    for (int64_t i = 0; i < count; ++i) {
      const Tile tile = tiles[i];
      for (int64_t vector = 0; vector < inputs.vectors(); ++vector) {
        const int64_t channel = inputs.start(vector);
        transform<4>(
            kInputToPoints,
            [&](int64_t y, int64_t x) {
              return tile.at(y, x, input + channel, inputs.length,
                             [](const T* at) { return load<Words>(at); });
            },
            points.writer(i * depth_ + channel));
      }
    }
    Prefetcher idle;
    const int64_t channels = to_.all.length;
    for (int64_t index = 0; index < to_.panels(); ++index) {
      const Columns<V> panel = to_.panel(index);
      for (int64_t point = 0; point < kPoints; ++point) {
        multiply<P>({points.matrix(point), depth_}, count, depth_ / P::kPerWord, panel.vectors,
                    weights_.matrix(point) + to_.slots_before(panel) * depth_, idle,
                    [to = products.matrix(point)](int64_t row, int64_t vector, const auto& sums) {
                      store(to + row * kPanelSlots + vector * kLanes<V>, sums);
                    });
      }
      for (int64_t i = 0; i < count; ++i) {
        const Tile tile = tiles[i];
        for (int64_t vector = 0; vector < panel.vectors; ++vector) {
          float* to = output + panel.start(vector);
          transform<4>(kPointsToOutput,
                       products.reader<typename P::Sums>(i * kPanelSlots + vector * kLanes<V>),
                       [&](int64_t y, int64_t x, const P::Sums& sums) {
                         if (!tile.has(y + 1, x + 1)) return;
                         store(to + tile.pixel(y + 1, x + 1) * channels, P::quarter_of(sums));
                       });
        }
      }
    }
  }

  Tiling tiling_;
  int64_t from_;
  Columns<V> to_;
  int64_t depth_;
  Points<T> weights_;
};

// Each image's gradient has its own unit.
template <class P>
void find_input_gradient(const Convolution<typename P::Element>& layer,
                         const GradientTensors& gradients) {
  const Convolver<P> convolver(layer, Direction::kBackward);
  if constexpr (P::kInteger) {
    const DenseShape& shape = layer.shape;
    const int64_t area = shape.height * shape.width;
    const int64_t floats = area * shape.outputs;
    const int bits = std::min(
        kTileGradientBits, gradient_bits_for(layer.instructions, layer.weights, 9 * shape.outputs,
                                             shape.inputs, 31 - kTransformBits));
    const Scratch<int16_t> integers(shape.images * floats);
    std::vector<float> units(shape.images);
    P::parallel_for(shape.images, [&](int64_t image) {
      units[image] = kCodeUnit * to_integers(gradients.of_output + image * floats, floats, bits,
                                             integers.at(image * floats));
    });
    convolver.run(integers.at(0), gradients.of_input, [&](int64_t, int64_t first, int64_t count) {
      for (int64_t image = first / area; image * area < first + count; ++image) {
        const int64_t begin = std::max(first, image * area);
        const int64_t end = std::min(first + count, (image + 1) * area);
        to_floats(layer.instructions, gradients.of_input + begin * shape.inputs,
                  (end - begin) * shape.inputs, units[image]);
      }
    });
  } else {
    convolver.run(gradients.of_output, gradients.of_input, [](int64_t, int64_t, int64_t) {});
  }
}

// A task sums the points between a group of outputs and one of inputs, over a chunk of tiles.
template <class P>
class WeightGradient {
 public:
  using V = P::V;
  using T = P::Element;

  WeightGradient(const Convolution<T>& layer, const GradientTensors& gradients)
      : layer_(layer),
        gradients_(gradients),
        tiling_(layer.shape),
        outputs_{{layer.shape.outputs}},
        inputs_{{layer.shape.inputs}},
        across_(inputs_.parts(kGroupChannels / kLanes<V>)),
        down_(outputs_.parts(kGroupChannels / kLanes<V>)),
        chunks_(std::clamp<int64_t>(kFewestTasks / (across_ * down_), 1,
                                    divided_up(tiling_.tiles(), 4 * kBlockTiles))) {}

  void find() const {
    const int64_t pairs = across_ * down_;
    // With a single chunk, each task's sums are final while they are still in cache.
    std::vector<Points<float>> partials;
    while (chunks_ > 1 && std::ssize(partials) < pairs * chunks_) partials.emplace_back(kGroupSums);
    P::parallel_for(pairs * chunks_, [&](int64_t task) {
      const Points<float> own(chunks_ > 1 ? 0 : kGroupSums);
      sum_points(task / chunks_, task % chunks_, chunks_ > 1 ? partials[task] : own);
      if (chunks_ == 1) write(task, &own);
    });
    if (chunks_ > 1)
      P::parallel_for(pairs, [&](int64_t pair) { write(pair, &partials[pair * chunks_]); });
  }

 private:
  static constexpr int64_t kGroupSums = kGroupChannels * kGroupChannels;

  [[nodiscard]] Columns<V> outputs_of(int64_t pair) const {
    return outputs_.part(down_, pair / across_);
  }
  [[nodiscard]] Columns<V> inputs_of(int64_t pair) const {
    return inputs_.part(across_, pair % across_);
  }

  // Writes rows of words, each from one tile or two, with lanes(tile, y, x, vector).
  template <int kSide, class Matrix, class Lanes>
  static void pack_points(const Matrix& matrix, const Tiles& tiles, int64_t words, int64_t vectors,
                          const Points<T>& points, const Lanes& lanes) {
    for (int64_t word = 0; word < words; ++word) {
      Tile own[P::kPerWord];
      std::copy_n(&tiles[word * P::kPerWord], P::kPerWord, own);
      for (int64_t vector = 0; vector < vectors; ++vector) {
        const auto of_tile = lanes(vector);
        transform<kSide>(
            matrix,
            [&](int64_t y, int64_t x) {
              return P::words_of([&](int64_t part) { return of_tile(own[part], y, x); });
            },
            points.writer((word * vectors + vector) * kLanes<typename P::Words>));
      }
    }
  }

  void sum_points(int64_t pair, int64_t chunk, const Points<float>& sums) const {
    const Columns<V> rows = outputs_of(pair);
    const Columns<V> columns = inputs_of(pair);
    const ChannelUnits<P> units(rows);
    const Points<T> of_gradient(kBlockTiles * rows.slots());
    const Points<T> of_input(kBlockTiles * kPanelVectors<V> * kLanes<V>);
    std::fill(sums.matrix(0), sums.matrix(kPoints), 0.0F);
    Prefetcher idle;
    each_block(
        Share(tiling_.tiles(), chunks_, chunk), kBlockTiles, [&](int64_t first, int64_t count) {
          const Tiles tiles = tiling_.block(first, count);
          const int64_t words = P::words_for(count);
          const int64_t begin = tiling_.pixels_before(first / tiling_.across());
          units.fit(gradients_.of_output + begin * rows.all.length,
                    tiling_.pixels_before(divided_up(first + count, tiling_.across())) - begin,
                    kTileGradientBits);
          pack_points<2>(
              kOutputToPoints, tiles, words, rows.vectors, of_gradient, [&](int64_t vector) {
                return
                    [column = gradients_.of_output + rows.start(vector), stride = rows.all.length,
                     per_unit = units.per_unit(vector)](const Tile& tile, int64_t y, int64_t x) {
                      return tile.at(y + 1, x + 1, column, stride, [&](const float* at) {
                        return P::lanes_of(load<V>(at), per_unit);
                      });
                    };
              });
          for (int64_t index = 0; index < columns.panels(); ++index) {
            const Columns<V> panel = columns.panel(index);
            pack_points<4>(
                kInputToPoints, tiles, words, panel.vectors, of_input, [&](int64_t vector) {
                  return [column = layer_.input + panel.start(vector), stride = panel.all.length](
                             const Tile& tile, int64_t y, int64_t x) {
                    return tile.at(y, x, column, stride,
                                   [](const T* at) { return P::lanes_at(at); });
                  };
                });
            for (int64_t point = 0; point < kPoints; ++point) {
              float* to = sums.matrix(point) + columns.slots_before(panel) * rows.slots();
              multiply<P>({of_gradient.matrix(point), P::kPerWord, rows.slots() * P::kPerWord},
                          rows.slots(), words, panel.vectors, of_input.matrix(point), idle,
                          units.adding_to(to, panel.vectors));
            }
          }
        });
  }

  // Where a cover overlaps, two tasks would write the same weights. So the later one leaves them.
  void write(int64_t pair, const Points<float>* chunk_sums) const {
    const Columns<V> rows = outputs_of(pair);
    const Columns<V> columns = inputs_of(pair);
    const int64_t inputs = columns.all.length;
    for (int64_t index = 0; index < columns.panels(); ++index) {
      const Columns<V> panel = columns.panel(index);
      rows.each_own([&](int64_t slot, int64_t output) {
        for (int64_t vector = 0; vector < panel.vectors; ++vector) {
          const int64_t at = columns.slots_before(panel) * rows.slots() + slot * panel.slots() +
                             vector * kLanes<V>;
          const int64_t shared = (panel.first + vector) * kLanes<V> - panel.start(vector);
          float* to = gradients_.of_weights + output * 9 * inputs + panel.start(vector);
          const auto total = [&](int64_t y, int64_t x) {
            V sum = {};
            for (int64_t chunk = 0; chunk < chunks_; ++chunk)
              sum += chunk_sums[chunk].reader<V>(at)(y, x);
            return sum;
          };
          transform<4>(kPointsToWeights, total, [&](int64_t y, int64_t x, const V& value) {
            float* tap = to + (3 * y + x) * inputs;
            if (shared == 0) return store(tap, value);
            for (int64_t lane = shared; lane < kLanes<V>; ++lane) tap[lane] = value[lane];
          });
        }
      });
    }
  }

  Convolution<T> layer_;
  GradientTensors gradients_;
  Tiling tiling_;
  Columns<V> outputs_;
  Columns<V> inputs_;
  int64_t across_;
  int64_t down_;
  int64_t chunks_;
};

}  // namespace

// With few tiles, transforming and reading the weights costs more than the products save.
bool is_faster(const DenseShape& shape) {
  const int64_t most_channels = std::max(shape.inputs, shape.outputs);
  return shape.size == 3 && shape.stride == 1 &&
         std::min(shape.inputs, shape.outputs) >= kFewestChannels &&
         Tiling(shape).tiles() >= most_channels &&
         (!shape.in_steps || most_channels <= kMostStepInputs);
}

template <class T>
void forward(const Convolution<T>& layer, float* output, Finisher& finisher) {
  finisher.begin(chunks_of(Tiling(layer.shape)));
  with_products<T>(layer.instructions, kFewestChannels, [&]<class P>(P) {
    Convolver<P>(layer, Direction::kForward)
        .run(layer.input, output, [&](int64_t chunk, int64_t first, int64_t count) {
          finisher.finish(chunk, output + first * layer.shape.outputs, count);
        });
  });
}

template <class T>
void backward(const Convolution<T>& layer, const GradientTensors& gradients) {
  with_products<T>(layer.instructions, kFewestChannels, [&]<class P>(P) {
    if (gradients.of_input != nullptr) find_input_gradient<P>(layer, gradients);
    WeightGradient<P>(layer, gradients).find();
  });
}

template void forward(const Convolution<float>&, float*, Finisher&);
template void forward(const Convolution<int16_t>&, float*, Finisher&);
template void backward(const Convolution<float>&, const GradientTensors&);
template void backward(const Convolution<int16_t>&, const GradientTensors&);

}  // namespace qat::cpu::winograd
