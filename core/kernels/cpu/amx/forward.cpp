#include <atomic>

#include "core/kernels/cpu/amx/pixel_product.h"

namespace qat::cpu::amx {
namespace {

// Steps are multiplied as bytes, and floats as bf16. A block's packed input has a run of lines for
// each plane that is read and each slice of its channels.
template <class T>
class Forward {
 public:
  explicit Forward(const Convolution<T>& layer)
      : layer_(layer),
        lattice_(as_multiplied(layer.shape, false)),
        inputs_(lattice_.shape().inputs),
        slices_(divided_up(inputs_, kSlice)),
        planes_(layer.shape.size > 1 ? lattice_.planes() : 1),
        blocks_(lattice_,
                block_positions(lattice_, planes_ * slices_ + divided_up(outputs(), kSide)),
                kMaxChunks),
        run_(blocks_.largest() + 2 * lattice_.halo()),
        product_(distances(), outputs()),
        weight_sums_(whole_squares(outputs())) {}

  // False if they do not fit bytes.
  bool pack_weights() {
    std::atomic<bool> fit = true;
    parallel_for(2 * product_.squares(), [&](int64_t tile) {
      const int64_t rows = std::clamp<int64_t>(outputs() - tile * kSide, 0, kSide);
      const int64_t fan_in = layer_.shape.fan_in();
      const T* weights = layer_.weights + (rows > 0 ? tile * kSide * fan_in : 0);
      for (int64_t row = 0; kBytes && row < rows; ++row) {
        if (!sum_row(weights + row * fan_in, weight_sums_[tile * kSide + row])) fit = false;
      }
      int64_t step = 0;
      each_step([&](int64_t /*plane*/, int64_t slice, const Tap& tap) {
        Line* lines = product_.tiles(tile / 2, step++) + tile % 2 * kSide;
        for (int64_t row = 0; row < rows; ++row) {
          pack(lines[row], weights + row * fan_in + tap.index * inputs_, slice, 0);
        }
        std::fill(lines + rows, lines + kSide, Line());
        transpose(lines);
      });
    });
    return fit;
  }

  void run(float* output, Finisher& finisher) const {
    finisher.begin(blocks_.chunks());
    parallel_for(blocks_.chunks(), [&](int64_t chunk) {
      std::vector<Reader<T>> readers;
      readers.reserve(planes_);
      for (int64_t plane = 0; plane < planes_; ++plane) readers.emplace_back(lattice_, run_);
      const Scratch<Line> left(planes_ * slices_ * run_);
      const Scratch<Line> starts(2 * product_.squares());
      const Scratch<float> unused(outputs());
      std::vector<float*> addresses(blocks_.largest());
      blocks_.each(chunk, [&](int64_t first, int64_t count) {
        const int16_t lowest = pack_input(readers, first, count, left.at(0));
        for (int64_t i = 0; lowest != 0 && i < std::ssize(weight_sums_); ++i) {
          starts.at(i / kSide)->words[i % kSide] = weight_sums_[i] * lowest;
        }
        Prefetcher ahead(product_.work_for(count));
        prefetch(ahead, lattice_, output, outputs(), first + count, count);
        if (layer_.shape.stride == 1) {
          prefetch(ahead, lattice_, layer_.input, layer_.shape.inputs,
                   first + count + lattice_.halo(), count);
        }
        const std::span results = std::span(addresses).first(count);
        lattice_.locate_outputs(output, first, results, unused.at(0));
        product_.multiply(left.at(lattice_.halo()), results, lowest != 0 ? starts.at(0) : nullptr,
                          1, ahead);
        const int64_t done = lattice_.outputs_before(first);
        finisher.finish(chunk, output + done * outputs(),
                        lattice_.outputs_before(first + count) - done);
      });
    });
  }

 private:
  static constexpr bool kBytes = std::is_integral_v<T>;
  static constexpr int64_t kSlice = kBytes ? 64 : 32;

  [[nodiscard]] int64_t outputs() const { return layer_.shape.outputs; }

  // The taps of a slice follow each other, since they read much the same lines.
  template <class Use>
  void each_step(const Use& use) const {
    for (int64_t plane = 0; plane < planes_; ++plane) {
      for (int64_t slice = 0; slice < slices_; ++slice) {
        for (const Tap& tap : lattice_.taps_of(plane)) use(plane, slice, tap);
      }
    }
  }

  [[nodiscard]] std::vector<int64_t> distances() const {
    std::vector<int64_t> all;
    each_step([&](int64_t plane, int64_t slice, const Tap& tap) {
      all.push_back((plane * slices_ + slice) * run_ + tap.distance);
    });
    return all;
  }

  bool sum_row(const T* weights, uint32_t& total) const {
    int32_t sum = 0;
    int32_t misfits = 0;
    const int64_t count = layer_.shape.fan_in();
#pragma omp simd reduction(+ : sum) reduction(| : misfits)
    for (int64_t i = 0; i < count; ++i) {
      sum += static_cast<int32_t>(weights[i]);
      misfits |= static_cast<int32_t>(weights[i]) - INT8_MIN;
    }
    total = sum;
    return (misfits & ~UINT8_MAX) == 0;
  }

  void pack(Line& line, const T* pixel, int64_t slice, [[maybe_unused]] int16_t lowest) const {
    if constexpr (kBytes) {
      pack_bytes(line, pixel + slice * kSlice, inputs_ - slice * kSlice, lowest);
    } else {
      pack_halves(line, pixel + slice * kSlice, inputs_ - slice * kSlice);
    }
  }

  // Returns the step that a byte of 0 stands for.
  int16_t pack_input(std::vector<Reader<T>>& readers, int64_t first, int64_t count,
                     Line* left) const {
    std::vector<std::span<const T*>> planes;
    planes.reserve(readers.size());
    for (Reader<T>& reader : readers) {
      planes.push_back(reader.inputs(layer_, std::ssize(planes), first - lattice_.halo(),
                                     count + 2 * lattice_.halo()));
    }
    int16_t lowest = 0;
    if constexpr (kBytes) {
      for (const auto pixels : planes) lowest = std::min(lowest, lowest_step(pixels, inputs_));
    }
    for (const std::span<const T*> pixels : planes) {
      for (int64_t slice = 0; slice < slices_; ++slice, left += run_) {
        Line* line = left;
        for (const T* pixel : pixels) pack(*line++, pixel, slice, lowest);
      }
    }
    return lowest;
  }

  Convolution<T> layer_;
  Lattice lattice_;
  int64_t inputs_;
  int64_t slices_;
  int64_t planes_;
  Blocks blocks_;
  int64_t run_;
  PixelProduct<kBytes> product_;
  std::vector<uint32_t> weight_sums_;
};

}  // namespace

template <class T>
bool forward(const Convolution<T>& layer, float* output, Finisher& finisher) {
  Forward<T> pass(layer);
  if (!pass.pack_weights()) return false;
  pass.run(output, finisher);
  return true;
}

template bool forward(const Convolution<float>&, float*, Finisher&);
template bool forward(const Convolution<int16_t>&, float*, Finisher&);

}  // namespace qat::cpu::amx
