#pragma once

// Numbers a convolution's output pixels, with gaps for the padding, so that each tap of the window
// reads the input at a fixed distance. Tiles then take the input as it is, and not as patches. A
// strided input is a plane for each phase of the stride.

#include <memory>
#include <span>
#include <vector>

#include "core/kernels/cpu/amx/tiles.h"
#include "core/kernels/cpu/convolution.h"
#include "core/kernels/cpu/patches.h"

namespace qat::cpu::amx {

struct Tap {
  int64_t index;  // In the window.
  int64_t distance;
};

class Lattice {
 public:
  explicit Lattice(const DenseShape& shape)
      : shape_(shape),
        reach_(divided_up(shape.size / 2, shape.stride)),
        pitch_(shape.output_width() + reach_),
        image_rows_(shape.output_height() + reach_),
        taps_(shape.stride * shape.stride) {
    const auto from_corner = [&](int64_t at) {
      return at - shape.size / 2 + reach_ * shape.stride;
    };
    for (int64_t index = 0; index < shape.size * shape.size; ++index) {
      const int64_t y = from_corner(index / shape.size);
      const int64_t x = from_corner(index % shape.size);
      taps_[y % shape.stride * shape.stride + x % shape.stride].push_back(
          {index, y / shape.stride * pitch_ + x / shape.stride - halo()});
    }
  }

  [[nodiscard]] const DenseShape& shape() const { return shape_; }
  [[nodiscard]] int64_t positions() const { return shape_.images * image_rows_ * pitch_; }
  // No tap is further.
  [[nodiscard]] int64_t halo() const { return reach_ * (pitch_ + 1); }
  [[nodiscard]] int64_t planes() const { return std::ssize(taps_); }
  [[nodiscard]] const std::vector<Tap>& taps_of(int64_t plane) const { return taps_[plane]; }

  [[nodiscard]] int64_t outputs_before(int64_t position) const {
    const int64_t row = std::clamp<int64_t>(position, 0, positions()) / pitch_;
    const int64_t x = std::clamp<int64_t>(position, 0, positions()) % pitch_;
    const int64_t height = shape_.output_height();
    const int64_t width = shape_.output_width();
    return row / image_rows_ * height * width +
           std::min(row % image_rows_ * width + std::min(x, width), height * width);
  }

  // Both give the address of the pixel at each position from `first` on, or else `gap`.
  template <class T>
  void locate_outputs(T* map, int64_t first, std::span<T*> pixels, T* gap) const {
    locate({shape_.images, shape_.output_height(), shape_.output_width(), shape_.outputs}, 0, map,
           first, pixels, gap);
  }

  template <class T>
  void locate_inputs(T* map, int64_t plane, int64_t first, std::span<T*> pixels, T* gap) const {
    locate(shape_, plane, map, first, pixels, gap);
  }

 private:
  template <class T>
  void locate(const DenseShape& of, int64_t plane, T* map, int64_t first, std::span<T*> pixels,
              T* gap) const {
    std::ranges::fill(pixels, gap);
    const int64_t end = std::min(first + std::ssize(pixels), positions());
    const int64_t left = plane % of.stride;
    const int64_t width = divided_up(of.width - left, of.stride);
    for (int64_t row = std::max<int64_t>(first, 0) / pitch_; row * pitch_ < end; ++row) {
      const int64_t y = row % image_rows_ * of.stride + plane / of.stride;
      if (y >= of.height) continue;
      T* start = map + ((row / image_rows_ * of.height + y) * of.width + left) * of.inputs;
      const int64_t last = std::min(width, end - row * pitch_);
      for (int64_t x = std::max<int64_t>(first - row * pitch_, 0); x < last; ++x) {
        pixels[row * pitch_ + x - first] = start + x * of.stride * of.inputs;
      }
    }
  }

  DenseShape shape_;
  int64_t reach_;
  int64_t pitch_;
  int64_t image_rows_;
  std::vector<std::vector<Tap>> taps_;
};

// A stem's few channels would leave tiles nearly empty, so it is a 1x1 layer over its patches.
inline DenseShape as_multiplied(const DenseShape& shape, bool with_input_gradient) {
  if (shape.inputs >= kSide || shape.size == 1 || with_input_gradient) return shape;
  return {shape.images, shape.output_height(), shape.output_width(), shape.fan_in(), shape.outputs};
}

// One task's view of a map that it reads, as the address of each position's channels.
template <class T>
class Reader {
 public:
  Reader(const Lattice& lattice, int64_t most)
      : lattice_(lattice),
        pixels_(most),
        zeros_(std::max(lattice.shape().inputs, lattice.shape().outputs)) {}

  [[nodiscard]] std::span<const T*> outputs(const T* map, int64_t first, int64_t count) {
    const std::span pixels = std::span(pixels_).first(count);
    lattice_.locate_outputs<const T>(map, first, pixels, zeros_.data());
    return pixels;
  }

  [[nodiscard]] std::span<const T*> inputs(const Convolution<T>& layer, int64_t plane,
                                           int64_t first, int64_t count) {
    const std::span pixels = std::span(pixels_).first(count);
    if (layer.shape.size == lattice_.shape().size) {
      lattice_.locate_inputs<const T>(layer.input, plane, first, pixels, zeros_.data());
      return pixels;
    }
    if (!patches_) patches_ = std::make_unique<Stem>(layer.shape, layer.input, std::ssize(pixels_));
    const int64_t real = std::min(count, lattice_.positions() - first);
    const Rows<T> rows = patches_->block(first, real);
    for (int64_t i = 0; i < count; ++i) {
      pixels[i] = i < real ? rows.data + i * rows.row_stride : zeros_.data();
    }
    return pixels;
  }

 private:
  using Stem = Patches<Products<Floats16, T>>;

  const Lattice& lattice_;
  std::vector<const T*> pixels_;
  std::vector<T> zeros_;
  std::unique_ptr<Stem> patches_;
};

// Cuts the positions into blocks of whole squares, and those into chunks, by their number alone.
class Blocks {
 public:
  Blocks(const Lattice& lattice, int64_t most_positions, int64_t most_chunks)
      : squares_(divided_up(lattice.positions(), kSquare)),
        count_(divided_up(squares_, std::max<int64_t>(most_positions / kSquare, 1))),
        chunks_(std::clamp<int64_t>(most_chunks, 1, count_)) {}

  [[nodiscard]] int64_t chunks() const { return chunks_; }
  [[nodiscard]] int64_t largest() const { return divided_up(squares_, count_) * kSquare; }

  // Calls use(first position, positions).
  template <class Use>
  void each(int64_t chunk, const Use& use) const {
    const Share own(count_, chunks_, chunk);
    for (int64_t index = own.begin; index < own.end; ++index) {
      const Share block = Share(squares_, count_, index).scaled(kSquare);
      use(block.begin, block.end - block.begin);
    }
  }

 private:
  int64_t squares_;
  int64_t count_;
  int64_t chunks_;
};

// Asks for the pixels of a block of positions, in a map of the output's size.
template <class T>
void prefetch(Prefetcher& ahead, const Lattice& lattice, const T* map, int64_t channels,
              int64_t first, int64_t count) {
  const int64_t begin = lattice.outputs_before(first);
  ahead.add(map + begin * channels, (lattice.outputs_before(first + count) - begin) * channels);
}

}  // namespace qat::cpu::amx
