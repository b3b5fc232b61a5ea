#include <cmath>

#include "core/kernels/arguments.h"
#include "core/kernels/cpu/amx/pixel_product.h"

namespace qat::cpu::amx {
namespace {

template <class T>
constexpr float kUnit = std::is_integral_v<T> ? kCodeUnit : 1;

// Each plane of the input's gradient is a convolution of the output's with that plane's taps.
template <class T>
class InputGradient {
 public:
  // What one task works in.
  struct Room {
    explicit Room(const InputGradient& of)
        : reader(of.lattice_, of.run_),
          left(of.slices_ * of.run_),
          unused(of.shape_.inputs),
          addresses(of.run_) {}

    Reader<float> reader;
    Scratch<Line> left;
    Scratch<float> unused;
    std::vector<float*> addresses;
  };

  InputGradient(const Convolution<T>& layer, const Lattice& lattice, int64_t most_positions)
      : shape_(layer.shape),
        lattice_(lattice),
        slices_(divided_up(shape_.outputs, kSquare)),
        run_(most_positions + 2 * lattice.halo()) {
    for (int64_t plane = 0; plane < lattice.planes(); ++plane) {
      std::vector<int64_t> distances;
      for (int64_t slice = 0; slice < slices_; ++slice) {
        for (const Tap& tap : lattice.taps_of(plane)) {
          distances.push_back(slice * run_ - tap.distance);
        }
      }
      products_.emplace_back(std::move(distances), shape_.inputs);
    }
    const std::vector<T> zeros(shape_.fan_in());
    parallel_for(slices_, [&](int64_t slice) { pack_weights(layer.weights, zeros.data(), slice); });
  }

  [[nodiscard]] int64_t work_for(int64_t positions) const {
    int64_t work = 0;
    for (const PixelProduct<false>& product : products_) work += product.work_for(positions);
    return work;
  }

  void find(const GradientTensors& gradients, int64_t first, int64_t count, Room& room,
            Prefetcher& ahead) const {
    const int64_t halo = lattice_.halo();
    const std::span pixels =
        room.reader.outputs(gradients.of_output, first - halo, count + 2 * halo);
    const int64_t outputs = shape_.outputs;
    for (int64_t i = 0; i < std::ssize(pixels); ++i) {
      Line* line = room.left.at(i);
      for (int64_t at = 0; at < outputs; at += kSquare, line += run_) {
        pack_halves(*line, pixels[i] + at, outputs - at);
      }
    }
    const std::span results = std::span(room.addresses).first(count);
    for (int64_t plane = 0; plane < lattice_.planes(); ++plane) {
      lattice_.locate_inputs(gradients.of_input, plane, first, results, room.unused.at(0));
      products_[plane].multiply(room.left.at(halo), results, nullptr, kUnit<T>, ahead);
    }
  }

 private:
  void pack_weights(const T* weights, const T* zeros, int64_t slice) const {
    const auto row = [&](int64_t output) {
      return output < shape_.outputs ? weights + output * shape_.fan_in() : zeros;
    };
    for (int64_t plane = 0; plane < lattice_.planes(); ++plane) {
      const std::vector<Tap>& taps = lattice_.taps_of(plane);
      int64_t step = slice * std::ssize(taps);
      for (const Tap& tap : taps) {
        for (int64_t input = 0; input < whole_squares(shape_.inputs); input += kSide) {
          Line* lines = products_[plane].tiles(input / kSquare, step) + input % kSquare;
          const int64_t at = tap.index * shape_.inputs + input;
          for (int64_t pair = 0; pair < kSide; ++pair) {
            const int64_t output = slice * kSquare + 2 * pair;
            pack_pairs(lines[pair], row(output) + at, row(output + 1) + at, shape_.inputs - input);
          }
        }
        ++step;
      }
    }
  }

  DenseShape shape_;
  const Lattice& lattice_;
  int64_t slices_;
  int64_t run_;
  std::vector<PixelProduct<false>> products_;
};

// A task sums a part of the weights over a chunk of positions. A word pairs a position in the first
// half of a block with the one in the second, so that the pairs are the same for every tap.
template <class T>
class WeightGradient {
 public:
  WeightGradient(const Convolution<T>& layer, const Lattice& lattice)
      : layer_(layer),
        lattice_(lattice),
        shape_(lattice.shape()),
        taps_(shape_.size * shape_.size),
        rows_(divided_up(shape_.outputs, kSquare)),
        columns_(divided_up(shape_.inputs, kSquare)),
        row_parts_(parts_of(rows_, std::min<int64_t>(columns_, std::sqrt(kCachedSquares / taps_)))),
        column_parts_(parts_of(columns_, divided_up(rows_, row_parts_))),
        blocks_(lattice, block_size(),
                std::clamp(kMostPartialSquares / squares(), divided_up(kFewestTasks, parts()),
                           kMaxChunks)),
        partials_(blocks_.chunks() * squares() * kSquareLines) {}

  [[nodiscard]] int64_t parts() const { return row_parts_ * column_parts_; }
  [[nodiscard]] const Blocks& blocks() const { return blocks_; }

  // With one part, the input's gradient can come from the same pass over the output's.
  void find(const GradientTensors& gradients, const InputGradient<T>* with_input) const {
    parallel_for(blocks_.chunks() * parts(), [&](int64_t task) {
      const int64_t part = task % parts();
      sum_chunk(task / parts(), {rows_, row_parts_, part / column_parts_},
                {columns_, column_parts_, part % column_parts_}, gradients, with_input);
    });
    parallel_for(rows_ * taps_, [&](int64_t task) {
      add_chunks(task / taps_, task % taps_, gradients.of_weights);
    });
  }

 private:
  static constexpr int64_t kCachedSquares = 144;
  static constexpr int64_t kMostPartialSquares = 1024;
  static constexpr int64_t kFewestTasks = 16;

  // So that a part, with `across` squares the other way, has sums that stay in cache.
  [[nodiscard]] int64_t parts_of(int64_t squares, int64_t across) const {
    return divided_up(squares,
                      std::max<int64_t>(kCachedSquares / taps_ / std::max<int64_t>(across, 1), 1));
  }

  [[nodiscard]] int64_t block_size() const {
    const int64_t lines = 3 * (rows_ / row_parts_ + lattice_.planes() * columns_ / column_parts_);
    return std::clamp<int64_t>(2 * kCachedLines / lines, 4 * kSquare, taps_ > 1 ? 512 : 256);
  }

  [[nodiscard]] int64_t squares() const { return rows_ * columns_ * taps_; }

  [[nodiscard]] Line* sums_of(int64_t chunk, int64_t row, int64_t column, int64_t tap) const {
    return partials_.at((((chunk * rows_ + row) * columns_ + column) * taps_ + tap) * kSquareLines);
  }

  // Lines of pairs of the gradient, turned so that each output has its own: by square, then step.
  void pack_gradient(std::span<const float*> pixels, Share rows, Line* left) const {
    const int64_t half = std::ssize(pixels) / 2;
    const int64_t outputs = shape_.outputs;
    for (int64_t top = 0; top < half; top += kSide) {
      for (int64_t at = rows.begin * kSquare; at < rows.end * kSquare; at += kSide) {
        Line* tile = left + ((at / kSquare - rows.begin) * half + top) * 2 + at % kSquare;
        for (int64_t i = 0; i < kSide; ++i) {
          pack_pairs(tile[i], pixels[top + i] + at, pixels[half + top + i] + at, outputs - at);
        }
        transpose(tile);
      }
    }
  }

  // A run of lines for each 16 channels.
  void pack_input(std::span<const T*> pixels, int64_t half, Share columns, Line* right) const {
    const int64_t run = std::ssize(pixels) - half;
    const int64_t inputs = shape_.inputs;
    for (int64_t at = columns.begin * kSquare; at < columns.end * kSquare; at += kSide) {
      for (int64_t i = 0; i < run; ++i) {
        pack_pairs(*right++, pixels[i] + at, pixels[half + i] + at, inputs - at);
      }
    }
  }

  void sum_chunk(int64_t chunk, Share rows, Share columns, const GradientTensors& gradients,
                 const InputGradient<T>* with_input) const {
    const int64_t halo = lattice_.halo();
    const int64_t most = blocks_.largest();
    Reader<float> gradient(lattice_, most);
    Reader<T> input(lattice_, most + 2 * halo);
    const Scratch<Line> left((rows.end - rows.begin) * most);
    const Scratch<Line> right((columns.end - columns.begin) * (most + 4 * halo));
    using Room = InputGradient<T>::Room;
    const auto room = with_input != nullptr ? std::make_unique<Room>(*with_input) : nullptr;
    bool has_sums = false;
    blocks_.each(chunk, [&](int64_t first, int64_t count) {
      Prefetcher ahead(count / kSquare * squares() +
                       (with_input != nullptr ? with_input->work_for(count) : 0));
      if (parts() == 1) prefetch_next(ahead, gradients, first + count, count);
      if (with_input != nullptr) with_input->find(gradients, first, count, *room, ahead);
      pack_gradient(gradient.outputs(gradients.of_output, first, count), rows, left.at(0));
      const int64_t half = count / 2;
      const int64_t run = half + 2 * halo;
      for (int64_t plane = 0; plane < lattice_.planes(); ++plane) {
        if (lattice_.taps_of(plane).empty()) continue;
        pack_input(input.inputs(layer_, plane, first - halo, count + 2 * halo), half, columns,
                   right.at(0));
        for (int64_t row = rows.begin; row < rows.end; ++row) {
          for (int64_t column = columns.begin; column < columns.end; ++column) {
            for (const Tap& tap : lattice_.taps_of(plane)) {
              Line* sums = sums_of(chunk, row, column, tap.index);
              const Line* turned = left.at((row - rows.begin) * count);
              const Line* pairs =
                  right.at((column - columns.begin) * 2 * run + halo + tap.distance);
              has_sums ? load_sums(sums) : clear_sums();
              for (int64_t at = 0; at < half; at += kSide) {
                add_products<false>(turned + 2 * at, pairs + at, pairs + run + at);
                ahead.step(1);
              }
              store_sums(sums);
            }
          }
        }
      }
      has_sums = true;
    });
  }

  void prefetch_next(Prefetcher& ahead, const GradientTensors& gradients, int64_t first,
                     int64_t count) const {
    const int64_t beyond = first + lattice_.halo();
    prefetch(ahead, lattice_, gradients.of_output, shape_.outputs, beyond, count);
    if (layer_.shape.stride > 1) return;
    prefetch(ahead, lattice_, layer_.input, layer_.shape.inputs, beyond, count);
    if (gradients.of_input == nullptr) return;
    prefetch(ahead, lattice_, gradients.of_input, shape_.inputs, first, count);
  }

  // Always in the same order.
  void add_chunks(int64_t row, int64_t tap, float* result) const {
    const int64_t outputs = std::min(kSquare, shape_.outputs - row * kSquare);
    for (int64_t column = 0; column < columns_; ++column) {
      for (int64_t line = 0; line < 2 * outputs; ++line) {
        Floats16 sum = {};
        for (int64_t chunk = 0; chunk < blocks_.chunks(); ++chunk) {
          sum += load<Floats16>(sums_of(chunk, row, column, tap) + line);
        }
        const int64_t input = column * kSquare + line % 2 * kSide;
        store_lanes(result + ((row * kSquare + line / 2) * taps_ + tap) * shape_.inputs + input,
                    sum * kUnit<T>, first_lanes(shape_.inputs - input));
      }
    }
  }

  Convolution<T> layer_;
  const Lattice& lattice_;
  DenseShape shape_;
  int64_t taps_;
  int64_t rows_;  // These two count squares.
  int64_t columns_;
  int64_t row_parts_;
  int64_t column_parts_;
  Blocks blocks_;
  Scratch<Line> partials_;
};

}  // namespace

template <class T>
void backward(const Convolution<T>& layer, const GradientTensors& gradients) {
  const DenseShape& shape = layer.shape;
  const Lattice lattice(as_multiplied(shape, gradients.of_input != nullptr));
  const WeightGradient<T> of_weights(layer, lattice);
  if (gradients.of_input == nullptr) return of_weights.find(gradients, nullptr);
  if (of_weights.parts() == 1) {
    const InputGradient<T> of_input(layer, lattice, of_weights.blocks().largest());
    return of_weights.find(gradients, &of_input);
  }
  of_weights.find(gradients, nullptr);
  const Blocks blocks(lattice, block_positions(lattice, divided_up(shape.outputs, kSquare)),
                      kMaxChunks);
  const InputGradient<T> of_input(layer, lattice, blocks.largest());
  parallel_for(blocks.chunks(), [&](int64_t chunk) {
    typename InputGradient<T>::Room room(of_input);
    blocks.each(chunk, [&](int64_t first, int64_t count) {
      Prefetcher ahead(of_input.work_for(count));
      if (shape.stride == 1)
        prefetch(ahead, lattice, gradients.of_input, shape.inputs, first, count);
      of_input.find(gradients, first, count, room, ahead);
    });
  });
}

template void backward(const Convolution<float>&, const GradientTensors&);
template void backward(const Convolution<int16_t>&, const GradientTensors&);

}  // namespace qat::cpu::amx
