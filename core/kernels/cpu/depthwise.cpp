#include "core/kernels/arithmetic/dispatch.h"
#include "core/kernels/cpu/finisher.h"
#include "core/kernels/cpu/products.h"
#include "core/kernels/cpu/windows.h"

namespace qat::cpu {
namespace {

constexpr int64_t kFewestPixelsToFinish = 48;

// Brings a later row into cache at the pace at which this one is used, kBytes a step.
template <int kBytes>
struct Stream {
  const char* next;

  void step() {
    unrolled<(kBytes + 63) / 64>([&](auto line) { __builtin_prefetch(next + 64 * line, 0, 2); });
    next += kBytes;
  }
};

bool is_within(int64_t index, int64_t count) {
  return static_cast<uint64_t>(index) < static_cast<uint64_t>(count);
}

// An NHWC tensor. Its rows are counted through all the images.
template <class T>
struct Map {
  T* values;
  int64_t images;
  int64_t height;
  int64_t width;
  int64_t channels;

  [[nodiscard]] T* row(int64_t index) const { return values + index * width * channels; }

  [[nodiscard]] T* row_or(int64_t image, int64_t y, T* padding) const {
    return is_within(y, height) ? row(image * height + y) : padding;
  }

  template <int kBytes>
  [[nodiscard]] Stream<kBytes> stream(int64_t from_row) const {
    return {reinterpret_cast<const char*>(row(std::min(from_row, images * height - 1)))};
  }
};

// Slides along a row with one vector of channels, and keeps the sums that are under way in
// registers. T is the input's type. Products of steps are exact in float.
template <class V, class T, int kSize, int kStride>
class Depthwise {
 public:
  using Input = T;
  static constexpr float kInputUnit = std::is_integral_v<T> ? kCodeUnit : 1;

  Depthwise(const WindowShape& shape, const float* weights, float weight_factor)
      : shape_(shape),
        cover_{shape.channels},
        taps_(tap_floats()),
        zeros_(int64_t{shape.width} * shape.channels) {
    each_tap(
        [&](int64_t slot, int64_t weight) { *taps_.at(slot) = weights[weight] * weight_factor; });
    std::fill_n(zeros_.at(0), int64_t{shape.width} * shape.channels, 0.0F);
  }

  void forward(const T* input, float* output, Finisher& finisher) const {
    finisher.begin(chunks());
    const Map<float> out = output_map(output);
    parallel_with<V>(chunks(), [&](int64_t chunk) {
      const Share rows(out.images * out.height, chunks(), chunk);
      int64_t unfinished = rows.begin;
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        convolve_row(input_map(input), out, row);
        const int64_t pixels = (row + 1 - unfinished) * out.width;
        if (pixels < kFewestPixelsToFinish && row + 1 < rows.end) continue;
        finisher.finish(chunk, out.row(unfinished), pixels);
        unfinished = row + 1;
      }
    });
  }

  // Both gradients come from one pass, while the output's is in cache.
  void backward(const T* input, const float* gradient, float* input_gradient,
                float* weight_gradient) const {
    const Scratch<float> partials(chunks() * tap_floats());
    const Map<const float> out = output_map(gradient);
    parallel_with<V>(chunks(), [&](int64_t chunk) {
      float* sums = partials.at(chunk * tap_floats());
      std::fill_n(sums, tap_floats(), 0.0F);
      const Share rows(out.images * out.height, chunks(), chunk);
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        add_weight_gradient(input_map(input), out, row, sums);
        unrolled<kStride>(
            [&](auto phase) { spread_row<phase>(out, input_map(input_gradient), row); });
      }
    });
    for (int64_t chunk = 1; chunk < chunks(); ++chunk) {
      const float* sums = partials.at(chunk * tap_floats());
      for (int64_t i = 0; i < tap_floats(); ++i) *partials.at(i) += sums[i];
    }
    each_tap([&](int64_t slot, int64_t weight) {
      weight_gradient[weight] = *partials.at(slot) * kInputUnit;
    });
  }

 private:
  static constexpr int kPadding = kSize / 2;
  static constexpr int kTaps = kSize * kSize;
  // Step x of a slide takes the last kStride columns of output x's window. So it starts early.
  static constexpr int kFirstStep = -(kPadding / kStride);
  static constexpr int kInputBytes = kStride * kStride * kLanes<V> * sizeof(T);

  static int64_t slot_of(int64_t vector, int64_t tap) { return (vector * kTaps + tap) * kLanes<V>; }
  static V floats_at(const T* from) {
    return Products<V, T>::floats_of(Products<V, T>::lanes_at(from));
  }

  [[nodiscard]] int64_t tap_floats() const { return slot_of(cover_.vectors(), 0); }
  [[nodiscard]] int64_t chunks() const {
    return chunks_for(int64_t{shape_.images} * shape_.height * shape_.width * shape_.channels);
  }

  template <class Element>
  [[nodiscard]] Map<Element> input_map(Element* values) const {
    return {values, shape_.images, shape_.height, shape_.width, shape_.channels};
  }

  template <class Element>
  [[nodiscard]] Map<Element> output_map(Element* values) const {
    return {values, shape_.images, shape_.output_height(), shape_.output_width(), shape_.channels};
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

  [[nodiscard]] std::array<V, kTaps> taps_of(int64_t vector) const {
    std::array<V, kTaps> taps;
    unrolled<kTaps>([&](auto tap) { taps[tap] = load<V>(taps_.at(slot_of(vector, tap))); });
    return taps;
  }

  // The input's rows under the windows of an output row, and the rows that the next one adds.
  [[nodiscard]] auto rows_under(const Map<const T>& in, int64_t image, int64_t y) const {
    std::array<const T*, kSize> rows;
    unrolled<kSize>([&](auto dy) {
      rows[dy] =
          in.row_or(image, y * kStride + dy - kPadding, reinterpret_cast<const T*>(zeros_.at(0)));
    });
    return std::pair(
        rows, in.template stream<kInputBytes>(image * in.height + y * kStride + kPadding + 1));
  }

  // Calls use(dx, later) for each place that a step's column `phase` has in a window, from the
  // right. That window is `later` outputs after the step's own.
  template <int kPhase, class Use>
  static void each_window(const Use& use) {
    unrolled<kSize>([&](auto from_right) {
      constexpr int kDistance = from_right + kPhase + 1 - kStride;
      if constexpr (kDistance >= 0 && kDistance % kStride == 0) {
        use(kSize - 1 - from_right, kDistance / kStride);
      }
    });
  }

  static int64_t column_of(int64_t x, int phase) {
    return (x - 1) * kStride + kPadding + 1 + phase;
  }

  void convolve_row(const Map<const T> in, const Map<float> out, int64_t row) const {
    auto [rows, later_input] = rows_under(in, row / out.height, row % out.height);
    auto later_output = out.template stream<sizeof(V)>(row + 1);
    for (int64_t vector = 0; vector < cover_.vectors(); ++vector) {
      const int64_t channel = cover_.start(vector);
      const std::array<V, kTaps> taps = taps_of(vector);
      V sums[kSize];  // Of each window, up to its column dx.
      unrolled<kSize>([&](auto dx) { sums[dx] = V(); });
      for (int64_t x = kFirstStep; x < out.width; ++x) {
        unrolled<kStride>([&](auto phase) {
          const int64_t column = column_of(x, phase);
          each_window<phase>([&](int dx, int) { sums[dx] = dx > 0 ? sums[dx - 1] : V(); });
          if (!is_within(column, in.width)) return;
          unrolled<kSize>([&](auto dy) {
            const V value = floats_at(rows[dy] + column * in.channels + channel);
            each_window<phase>([&](int dx, int) { sums[dx] += value * taps[dy * kSize + dx]; });
          });
        });
        if (x < 0) continue;
        store(out.row(row) + x * out.channels + channel, sums[kSize - 1]);
        later_input.step();
        later_output.step();
      }
    }
  }

  void add_weight_gradient(const Map<const T> in, const Map<const float> out, int64_t row,
                           float* totals) const {
    // The sums of a whole larger window would not fit the registers.
    constexpr int kRows = kSize == 3 ? 3 : 1;
    constexpr int kReach = 2 * kPadding / kStride;
    auto [rows, later_input] = rows_under(in, row / out.height, row % out.height);
    auto later_gradient = out.template stream<sizeof(V)>(row + divided_up(kPadding, kStride) + 1);
    for (int64_t vector = 0; vector < cover_.vectors(); ++vector) {
      const int64_t channel = cover_.start(vector);
      const auto gradient_at = [&](int64_t x) {
        return is_within(x, out.width) ? load<V>(out.row(row) + x * out.channels + channel) : V();
      };
      for (int top = 0; top < kSize; top += kRows) {
        float* own = totals + slot_of(vector, int64_t{top} * kSize);
        V sums[kRows * kSize];
        unrolled<kRows * kSize>([&](auto tap) { sums[tap] = V(); });
        V gradients[kReach + 1];
        unrolled<kReach>(
            [&](auto later) { gradients[later + 1] = gradient_at(kFirstStep + later); });
        for (int64_t x = kFirstStep; x < out.width; ++x) {
          unrolled<kReach>([&](auto later) { gradients[later] = gradients[later + 1]; });
          gradients[kReach] = gradient_at(x + kReach);
          unrolled<kStride>([&](auto phase) {
            const int64_t column = column_of(x, phase);
            if (!is_within(column, in.width)) return;
            unrolled<kRows>([&](auto dy) {
              const V value = floats_at(rows[top + dy] + column * in.channels + channel);
              each_window<phase>(
                  [&](int dx, int later) { sums[dy * kSize + dx] += value * gradients[later]; });
            });
          });
          if (x < 0 || top > 0) continue;
          later_input.step();
          later_gradient.step();
        }
        unrolled<kRows * kSize>([&](auto tap) {
          store(own + tap * kLanes<V>, load<V>(own + tap * kLanes<V>) + sums[tap]);
        });
      }
    }
  }

  // The gradient of the input's row that lies kPhase below the middle of an output row's windows.
  template <int kPhase>
  void spread_row(const Map<const float> out, const Map<float> in, int64_t row) const {
    constexpr int kFirstTap = (kPhase + kPadding) % kStride;
    constexpr int kRows = (kSize - kFirstTap + kStride - 1) / kStride;
    const int64_t image = row / out.height;
    const int64_t y = row % out.height * kStride + kPhase;
    if (y >= in.height) return;
    const float* rows[kRows];
    unrolled<kRows>(
        [&](auto i) { rows[i] = out.row_or(image, (y + kPadding) / kStride - i, zeros_.at(0)); });
    float* to = in.row(image * in.height + y);
    auto later_result = in.template stream<sizeof(V)>(image * in.height + y + kStride);
    for (int64_t vector = 0; vector < cover_.vectors(); ++vector) {
      const int64_t channel = cover_.start(vector);
      const std::array<V, kTaps> taps = taps_of(vector);
      V sums[kSize];  // Of the columns of window x.
      unrolled<kSize>([&](auto dx) { sums[dx] = V(); });
      for (int64_t x = 0; x * kStride - kPadding < in.width; ++x) {
        unrolled<kSize>([&](auto dx) {
          if constexpr (dx + kStride < kSize) {
            sums[dx] = sums[dx + kStride];
          } else {
            sums[dx] = V();
          }
        });
        if (x < out.width) {
          unrolled<kRows>([&](auto i) {
            const V value = load<V>(rows[i] + x * out.channels + channel);
            unrolled<kSize>(
                [&](auto dx) { sums[dx] += value * taps[(kFirstTap + i * kStride) * kSize + dx]; });
          });
        }
        unrolled<kStride>([&](auto dx) {
          const int64_t column = x * kStride + dx - kPadding;
          if (!is_within(column, in.width)) return;
          store(to + column * in.channels + channel, sums[dx]);
          later_result.step();
        });
      }
    }
  }

  WindowShape shape_;
  Cover<V> cover_;
  Scratch<float> taps_;
  Scratch<float> zeros_;  // A row of the padding.
};

// Calls use(std::type_identity<Depthwise>()).
template <class Use>
void with_depthwise(InstructionSet instructions, const WindowShape& shape, const Use& use) {
  with_vector(instructions, shape.channels, [&]<class V>(const V&) {
    const auto sized = [&]<int kSize, int kStride>() {
      shape.reads_steps ? use(std::type_identity<Depthwise<V, int16_t, kSize, kStride>>())
                        : use(std::type_identity<Depthwise<V, float, kSize, kStride>>());
    };
    if (shape.size == 7) return sized.template operator()<7, 1>();
    with_constant(shape.size == 5, [&](auto wide) {
      with_constant(shape.stride == 2, [&](auto strided) {
        sized.template operator()<decltype(wide)::value ? 5 : 3, strided ? 2 : 1>();
      });
    });
  });
}

}  // namespace

bool CpuWindowKernels::takes(const WindowShape& shape) const {
  return shape.type == ElementType::kFloat32 && shape.channels >= kFewestLanes;
}

void CpuWindowKernels::depthwise(const WindowShape& shape, const void* input, const void* weights,
                                 void* output, const Finishing& finishing) {
  Finisher finisher(instructions_, finishing, shape.channels, /*of_steps=*/false);
  with_depthwise(instructions_, shape, [&]<class Layer>(std::type_identity<Layer>) {
    Layer(shape, static_cast<const float*>(weights), Layer::kInputUnit)
        .forward(static_cast<const Layer::Input*>(input), static_cast<float*>(output), finisher);
  });
  finisher.end();
}

void CpuWindowKernels::depthwise_backward(const WindowShape& shape, const void* input,
                                          const void* weights, const void* gradient,
                                          void* input_gradient, void* weight_gradient) {
  with_depthwise(instructions_, shape, [&]<class Layer>(std::type_identity<Layer>) {
    Layer(shape, static_cast<const float*>(weights), 1)
        .backward(static_cast<const Layer::Input*>(input), static_cast<const float*>(gradient),
                  static_cast<float*>(input_gradient), static_cast<float*>(weight_gradient));
  });
}

}  // namespace qat::cpu
