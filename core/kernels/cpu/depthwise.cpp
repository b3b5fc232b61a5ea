#include "core/kernels/arithmetic/dispatch.h"
#include "core/kernels/cpu/prefetcher.h"
#include "core/kernels/cpu/vectors.h"
#include "core/kernels/cpu/windows.h"

namespace qat::cpu {
namespace {

// Output pixels that stay in registers. It divides the widths of a 224 px image's maps.
constexpr int kTile = 7;

// Works on tiles of one row by one vector of channels. Channels are the inner loop, so that memory
// is read in order.
template <class V, int kSize, int kStride>
class Depthwise {
 public:
  Depthwise(const WindowShape& shape, const float* weights)
      : images_(shape.images),
        channels_(shape.channels),
        in_{shape.height, shape.width},
        out_{shape.output_height(), shape.output_width()},
        cover_{channels_},
        taps_(tap_floats()) {
    each_tap([&](int64_t slot, int64_t weight) { *taps_.at(slot) = weights[weight]; });
  }

  void forward(const float* input, float* output) const {
    parallel_with<V>(chunks(), [&](int64_t chunk) {
      const Share rows(images_ * out_.height, chunks(), chunk);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const float* image = input + row / out_.height * in_.height * in_.width * channels_;
        float* to = output + row * out_.width * channels_;
        Prefetcher ahead(tiles_in(out_.width, kTile));
        prefetch_rows(ahead, input, in_, first_input_row(row) + kPadding + 1, kStride);
        prefetch_rows(ahead, output, out_, row + 1, 1);
        each_tile(out_.width, kTile, [&](int64_t x, int64_t vector) {
          ahead.step();
          forward_tile(image, row % out_.height, x, vector, to);
        });
      }
    });
  }

  // Both gradients come from one pass, while the output's is in cache.
  void backward(const float* input, const float* gradient, float* input_gradient,
                float* weight_gradient) const {
    const Scratch partials(chunks() * tap_floats());
    parallel_with<V>(chunks(), [&](int64_t chunk) {
      float* sums = partials.at(chunk * tap_floats());
      std::fill_n(sums, tap_floats(), 0.0F);
      const Share rows(images_ * out_.height, chunks(), chunk);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const int64_t y = row % out_.height;
        const int64_t image = row / out_.height * in_.height * in_.width * channels_;
        const float* image_gradient = gradient + (row - y) * out_.width * channels_;
        Prefetcher ahead(tiles_in(out_.width, kTile) + kStride * tiles_in(in_.width, kInputTile));
        prefetch_rows(ahead, input, in_, first_input_row(row) + kPadding + 1, kStride);
        prefetch_rows(ahead, input_gradient, in_, first_input_row(row) + kStride, kStride);
        prefetch_rows(ahead, gradient, out_, row + (kPadding + kStride - 1) / kStride + 1, 1);
        each_tile(out_.width, kTile, [&](int64_t x, int64_t vector) {
          ahead.step();
          weight_tile(input + image, image_gradient, y, x, vector, sums);
        });
        for (int64_t in_y = y * kStride; in_y < std::min((y + 1) * kStride, in_.height); ++in_y) {
          float* to = input_gradient + image + in_y * in_.width * channels_;
          each_tile(in_.width, kInputTile, [&](int64_t x, int64_t vector) {
            ahead.step();
            input_tile(image_gradient, in_y, x, vector, to);
          });
        }
      }
    });
    for (int64_t chunk = 1; chunk < chunks(); ++chunk) {
      const float* sums = partials.at(chunk * tap_floats());
      for (int64_t i = 0; i < tap_floats(); ++i) *partials.at(i) += sums[i];
    }
    each_tap([&](int64_t slot, int64_t weight) { weight_gradient[weight] = *partials.at(slot); });
  }

 private:
  static constexpr int kPadding = kSize / 2;
  static constexpr int kTaps = kSize * kSize;
  static constexpr int kTileReach = (kTile - 1) * kStride + kSize;     // In input pixels.
  static constexpr int kInputTile = kStride == 1 ? kTile : kTile + 1;  // A multiple of the stride.

  struct Map {
    int64_t height;
    int64_t width;
  };

  static bool is_within(int64_t index, int64_t count) {
    return static_cast<uint64_t>(index) < static_cast<uint64_t>(count);
  }

  static int64_t slot_of(int64_t vector, int64_t tap) { return (vector * kTaps + tap) * kLanes<V>; }

  [[nodiscard]] int64_t tap_floats() const { return slot_of(cover_.vectors(), 0); }
  [[nodiscard]] int64_t chunks() const {
    return chunks_for(images_ * in_.height * in_.width * channels_);
  }

  // Calls use(position in a table of taps, position among the weights).
  template <class Use>
  void each_tap(const Use& use) const {
    for (int64_t vector = 0; vector < cover_.vectors(); ++vector) {
      for (int64_t tap = 0; tap < kTaps; ++tap) {
        for (int64_t lane = 0; lane < kLanes<V>; ++lane) {
          use(slot_of(vector, tap) + lane, (cover_.start(vector) + lane) * kTaps + tap);
        }
      }
    }
  }

  // Rows are counted through all the images.
  [[nodiscard]] int64_t first_input_row(int64_t output_row) const {
    return output_row / out_.height * in_.height + output_row % out_.height * kStride;
  }

  void prefetch_rows(Prefetcher& ahead, const float* tensor, Map map, int64_t first,
                     int64_t rows) const {
    if (first + rows > images_ * map.height) return;
    ahead.add(tensor + first * map.width * channels_, rows * map.width * channels_);
  }

  [[nodiscard]] int64_t tiles_in(int64_t width, int64_t tile) const {
    return (width + tile - 1) / tile * cover_.vectors();
  }

  template <class Use>
  void each_tile(int64_t width, int64_t tile, const Use& use) const {
    const int64_t vectors = cover_.vectors();
    for (int64_t x = 0; x < width; x += tile) {
      for (int64_t vector = 0; vector < vectors; ++vector) use(x, vector);
    }
  }

  // Calls use(output pixel in the tile, tap in its row, input) for all that one input row gives.
  template <class Use>
  void each_product(const float* row, int64_t x, const Use& use) const {
    const int64_t first = x * kStride - kPadding;
    const int64_t width = in_.width;
    const int64_t channels = channels_;
    unrolled<kTileReach>([&](auto column) {
      if (!is_within(first + column, width)) return;
      const V value = load<V>(row + (first + column) * channels);
      unrolled<kSize>([&](auto tap) {
        constexpr int kOffset = decltype(column)::value - tap;
        if constexpr (kOffset >= 0 && kOffset % kStride == 0 && kOffset / kStride < kTile) {
          use(kOffset / kStride, tap, value);
        }
      });
    });
  }

  template <int kPixels>
  void store_tile(const V (&tile)[kPixels], float* row, int64_t x, int64_t width) const {
    const int64_t channels = channels_;
    unrolled<kPixels>([&](auto i) {
      if (x + i < width) store(row + (x + i) * channels, tile[i]);
    });
  }

  void forward_tile(const float* image, int64_t y, int64_t x, int64_t vector, float* row) const {
    const int64_t channel = cover_.start(vector);
    V tile[kTile] = {};
    for (int64_t dy = 0; dy < kSize; ++dy) {
      const int64_t in_y = y * kStride + dy - kPadding;
      if (!is_within(in_y, in_.height)) continue;
      V taps[kSize];
      unrolled<kSize>(
          [&](auto dx) { taps[dx] = load<V>(taps_.at(slot_of(vector, dy * kSize + dx))); });
      each_product(image + in_y * in_.width * channels_ + channel, x,
                   [&](int i, int dx, const V& value) { tile[i] += value * taps[dx]; });
    }
    store_tile(tile, row + channel, x, out_.width);
  }

  void weight_tile(const float* image, const float* image_gradient, int64_t y, int64_t x,
                   int64_t vector, float* sums) const {
    const int64_t channel = cover_.start(vector);
    const float* gradient = image_gradient + (y * out_.width + x) * channels_ + channel;
    V tile[kTile] = {};
    unrolled<kTile>([&](auto i) {
      if (x + i < out_.width) tile[i] = load<V>(gradient + i * channels_);
    });
    for (int64_t dy = 0; dy < kSize; ++dy) {
      const int64_t in_y = y * kStride + dy - kPadding;
      if (!is_within(in_y, in_.height)) continue;
      V products[kSize] = {};
      each_product(image + in_y * in_.width * channels_ + channel, x,
                   [&](int i, int dx, const V& value) { products[dx] += value * tile[i]; });
      unrolled<kSize>([&](auto dx) {
        float* sum = sums + slot_of(vector, dy * kSize + dx);
        store(sum, load<V>(sum) + products[dx]);
      });
    }
  }

  void input_tile(const float* image_gradient, int64_t y, int64_t x, int64_t vector,
                  float* row) const {
    constexpr int kBefore = kPadding / kStride;
    constexpr int kReach = kBefore + (kInputTile - 1 + kPadding) / kStride + 1;
    const int64_t channel = cover_.start(vector);
    const int64_t first = x / kStride - kBefore;
    V tile[kInputTile] = {};
    for (int64_t dy = (y + kPadding) % kStride; dy < kSize; dy += kStride) {
      const int64_t out_y = (y + kPadding - dy) / kStride;
      if (!is_within(out_y, out_.height)) continue;
      V taps[kSize];
      unrolled<kSize>(
          [&](auto dx) { taps[dx] = load<V>(taps_.at(slot_of(vector, dy * kSize + dx))); });
      const float* gradient = image_gradient + out_y * out_.width * channels_ + channel;
      unrolled<kReach>([&](auto column) {
        if (!is_within(first + column, out_.width)) return;
        const V value = load<V>(gradient + (first + column) * channels_);
        unrolled<kSize>([&](auto dx) {
          constexpr int kPixel = (decltype(column)::value - kBefore) * kStride + dx - kPadding;
          if constexpr (kPixel >= 0 && kPixel < kInputTile) tile[kPixel] += value * taps[dx];
        });
      });
    }
    store_tile(tile, row + channel, x, in_.width);
  }

  int64_t images_;
  int64_t channels_;
  Map in_;
  Map out_;
  Cover<V> cover_;
  Scratch taps_;
};

template <class Use>
void with_depthwise(InstructionSet instructions, const WindowShape& shape, const void* weights,
                    const Use& use) {
  with_vector(instructions, shape.channels, [&]<class V>(const V&) {
    with_constant(shape.size == 5, [&](auto wide) {
      with_constant(shape.stride == 2, [&](auto strided) {
        use(Depthwise<V, (decltype(wide)::value ? 5 : 3), (strided ? 2 : 1)>(
            shape, static_cast<const float*>(weights)));
      });
    });
  });
}

}  // namespace

bool CpuWindowKernels::takes(const WindowShape& shape) const {
  return shape.type == ElementType::kFloat32 && shape.channels >= kFewestLanes;
}

void CpuWindowKernels::depthwise(const WindowShape& shape, const void* input, const void* weights,
                                 void* output) {
  with_depthwise(instructions_, shape, weights, [&](const auto& layer) {
    layer.forward(static_cast<const float*>(input), static_cast<float*>(output));
  });
}

void CpuWindowKernels::depthwise_backward(const WindowShape& shape, const void* input,
                                          const void* weights, const void* gradient,
                                          void* input_gradient, void* weight_gradient) {
  with_depthwise(instructions_, shape, weights, [&](const auto& layer) {
    layer.backward(static_cast<const float*>(input), static_cast<const float*>(gradient),
                   static_cast<float*>(input_gradient), static_cast<float*>(weight_gradient));
  });
}

}  // namespace qat::cpu
