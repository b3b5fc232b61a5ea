#include "core/kernels/cpu/convolution.h"
#include "core/kernels/cpu/integer_gradients.h"
#include "core/kernels/cpu/patches.h"

namespace qat::cpu::direct {
namespace {

// A task's share of the weight gradient stays in cache if it has no more than this.
constexpr int64_t kCachedWeights = 1 << 16;
// With fewer, packing the input would cost as much as multiplying it.
constexpr int64_t kFewestOutputs = 48;
constexpr int64_t kMostPartialFloats = 1 << 20;
constexpr int64_t kFewestTasks = 16;

// Cuts the output's pixels into chunks, by their number alone.
class Chunks {
 public:
  Chunks(const DenseShape& shape, int64_t most, int64_t unit = kBlockPixels)
      : pixels_(shape.output_pixels()),
        unit_(unit),
        count_(std::clamp<int64_t>(most, 1, divided_up(pixels_, std::max(unit, kBlockPixels)))) {}

  [[nodiscard]] int64_t count() const { return count_; }

  // Calls use(first pixel, pixels, pixels of the next block).
  template <class Use>
  void each(int64_t chunk, const Use& use) const {
    const Share range = Share(divided_up(pixels_, unit_), count_, chunk).scaled(unit_, pixels_);
    each_block(range, kBlockPixels, [&](int64_t first, int64_t pixels) {
      use(first, pixels, std::min(pixels, range.end - first - pixels));
    });
  }

 private:
  int64_t pixels_;
  int64_t unit_;
  int64_t count_;
};

// A product's right operand.
template <class P>
class Packed {
 public:
  using T = P::Element;
  using Panel = Columns<typename P::V>;

  Packed(int64_t columns, int64_t depth)
      : columns_{{columns}},
        depth_(P::words_for(depth) * P::kPerWord),
        values_(columns_.slots() * depth_) {}

  [[nodiscard]] const Panel& columns() const { return columns_; }
  [[nodiscard]] T* at(const Panel& panel) const {
    return values_.at(columns_.slots_before(panel) * depth_);
  }

  // Gives the product of `left` with all panels to a matrix, as result(sums).
  template <class Result>
  void multiply_into(float* matrix, Rows<T> left, int64_t rows, Prefetcher& ahead,
                     const Result& result) const {
    for (int64_t index = 0; index < columns_.panels(); ++index) {
      const Panel panel = columns_.panel(index);
      multiply<P>(left, rows, depth_ / P::kPerWord, panel.vectors, at(panel), ahead,
                  writing_to(matrix, panel, result));
    }
  }

  [[nodiscard]] int64_t work_for(int64_t rows) const {
    return work_of(rows, depth_ / P::kPerWord, columns_);
  }

 private:
  Panel columns_;
  int64_t depth_;
  Scratch<T> values_;
};

template <class P>
void convolve(const Convolution<typename P::Element>& layer, float* output, Finisher& finisher) {
  const DenseShape& shape = layer.shape;
  const Packed<P> weights(shape.outputs, shape.fan_in());
  P::parallel_for(weights.columns().panels(), [&](int64_t index) {
    const auto panel = weights.columns().panel(index);
    pack_transposed<P>(panel, layer.weights, shape.fan_in(), shape.fan_in(), weights.at(panel));
  });
  const Chunks chunks(
      shape, std::clamp(shape.output_pixels() / (4 * kBlockPixels), kFewestTasks, kMaxChunks));
  finisher.begin(chunks.count());
  P::parallel_for(chunks.count(), [&](int64_t chunk) {
    const Patches<P> patches(shape, layer.input);
    chunks.each(chunk, [&](int64_t first, int64_t pixels, int64_t next_pixels) {
      float* rows = output + first * shape.outputs;
      Prefetcher ahead(weights.work_for(pixels));
      patches.prefetch(ahead, first + pixels, next_pixels);
      ahead.add(rows + pixels * shape.outputs, next_pixels * shape.outputs);
      weights.multiply_into(rows, patches.block(first, pixels), pixels, ahead,
                            [](const auto& sums) { return sums; });
      finisher.finish(chunk, rows, pixels);
    });
  });
}

// The gradient of the patches, a block at a time.
template <class P>
class PatchGradient {
 public:
  using T = P::Element;

  explicit PatchGradient(const Convolution<T>& layer)
      : outputs_(layer.shape.outputs), weights_(layer.shape.fan_in(), outputs_) {
    const int64_t fan_in = layer.shape.fan_in();
    P::parallel_for(weights_.columns().panels(), [&](int64_t index) {
      const auto panel = weights_.columns().panel(index);
      pack_panel<P>(panel, layer.weights, fan_in, outputs_, weights_.at(panel));
    });
    if constexpr (P::kInteger) {
      bits_ = gradient_bits_for(layer.instructions, layer.weights, outputs_, fan_in, 31);
    }
  }

  [[nodiscard]] Scratch<T> scratch() const {
    return Scratch<T>(P::kInteger ? kBlockPixels * outputs_ : 0);
  }
  [[nodiscard]] int64_t work_for(int64_t pixels) const { return weights_.work_for(pixels); }

  void find(const float* gradient, int64_t pixels, [[maybe_unused]] const Scratch<T>& scratch,
            Prefetcher& ahead, float* result) const {
    if constexpr (P::kInteger) {
      const float unit = kCodeUnit * to_integers(gradient, pixels * outputs_, bits_, scratch.at(0));
      weights_.multiply_into(result, {scratch.at(0), outputs_}, pixels, ahead,
                             [units = P::template broadcast<typename P::V>(&unit)](
                                 const P::Sums& sums) { return P::floats_of(sums) * units; });
    } else {
      weights_.multiply_into(result, {gradient, outputs_}, pixels, ahead,
                             [](const P::Sums& sums) { return sums; });
    }
  }

 private:
  int64_t outputs_;
  Packed<P> weights_;
  int bits_ = 0;
};

// Windows overlap, so unless they are single pixels a task takes whole images.
template <class P>
void find_input_gradient(const DenseShape& shape, const PatchGradient<P>& patch_gradient,
                         const GradientTensors& gradients) {
  const bool in_place = is_pointwise(shape);
  const int64_t image_pixels = shape.output_pixels() / shape.images;
  const int64_t image_floats = shape.height * shape.width * shape.inputs;
  const Chunks chunks(shape, kMaxChunks, in_place ? kBlockPixels : image_pixels);
  P::parallel_for(chunks.count(), [&](int64_t chunk) {
    const auto scratch = patch_gradient.scratch();
    const Scratch<float> patches(in_place ? 0 : kBlockPixels * shape.fan_in());
    Prefetcher idle;
    chunks.each(chunk, [&](int64_t first, int64_t pixels, int64_t /*next_pixels*/) {
      patch_gradient.find(gradients.of_output + first * shape.outputs, pixels, scratch, idle,
                          in_place ? gradients.of_input + first * shape.inputs : patches.at(0));
      if (in_place) return;
      std::fill(gradients.of_input + divided_up(first, image_pixels) * image_floats,
                gradients.of_input + divided_up(first + pixels, image_pixels) * image_floats, 0.0F);
      scatter(shape, first, pixels, patches.at(0), gradients.of_input);
    });
  });
}

// A task sums a group of the outputs' rows over a chunk of pixels.
template <class P>
class WeightGradient {
 public:
  using V = P::V;
  using T = P::Element;

  explicit WeightGradient(const Convolution<T>& layer)
      : layer_(layer),
        outputs_{{layer.shape.outputs}},
        columns_{{layer.shape.fan_in()}},
        groups_(outputs_.parts(std::max(kFewestOutputs, kCachedWeights / columns_.slots()) /
                               kLanes<V>)),
        chunks_(layer.shape, std::min({kMaxChunks, kMostPartialFloats / chunk_floats(),
                                       layer.shape.output_pixels() / (2 * kBlockPixels)})),
        partials_(chunks_.count() * chunk_floats()) {}

  // A 1x1 layer's input gradient can then come from the same pass over the output's.
  [[nodiscard]] bool reads_gradient_once() const { return groups_ == 1; }

  void find(const GradientTensors& gradients, const PatchGradient<P>* with_input) const {
    P::parallel_for(chunks_.count() * groups_, [&](int64_t task) {
      sum_chunk(task / groups_, outputs_.part(groups_, task % groups_), gradients, with_input);
    });
    // Always in the same order.
    P::parallel_for(outputs_.vectors, [&](int64_t vector) {
      const Columns<V> rows = {outputs_.all, vector, 1};
      for (int64_t index = 0; index < columns_.panels(); ++index) {
        const Columns<V> panel = columns_.panel(index);
        rows.each_own([&](int64_t slot, int64_t output) {
          for (int64_t column = 0; column < panel.vectors; ++column) {
            const int64_t at = slot * panel.slots() + column * kLanes<V>;
            V sum = {};
            for (int64_t chunk = 0; chunk < chunks_.count(); ++chunk) {
              sum += load<V>(sums_of(chunk, rows, panel) + at);
            }
            store(gradients.of_weights + output * columns_.all.length + panel.start(column), sum);
          }
        });
      }
    });
  }

 private:
  [[nodiscard]] int64_t chunk_floats() const { return outputs_.slots() * columns_.slots(); }

  [[nodiscard]] float* sums_of(int64_t chunk, const Columns<V>& rows,
                               const Columns<V>& panel) const {
    return partials_.at(chunk * chunk_floats() + columns_.slots_before(panel) * outputs_.slots() +
                        outputs_.slots_before(rows) * panel.slots());
  }

  void sum_chunk(int64_t chunk, const Columns<V>& rows, const GradientTensors& gradients,
                 const PatchGradient<P>* with_input) const {
    const DenseShape& shape = layer_.shape;
    const Patches<P> patches(shape, layer_.input);
    const ChannelUnits<P> units(rows);
    const Scratch<T> left(kBlockPixels * rows.slots());
    const Scratch<T> right(kBlockPixels * kPanelVectors<V> * kLanes<V>);
    const Scratch<T> scratch = with_input != nullptr ? with_input->scratch() : Scratch<T>(0);
    for (int64_t index = 0; index < columns_.panels(); ++index) {
      const Columns<V> panel = columns_.panel(index);
      std::fill_n(sums_of(chunk, rows, panel), rows.slots() * panel.slots(), 0.0F);
    }
    chunks_.each(chunk, [&](int64_t first, int64_t pixels, int64_t next_pixels) {
      const float* gradient = gradients.of_output + first * shape.outputs;
      const int64_t words = P::words_for(pixels);
      Prefetcher ahead(work_of(rows.slots(), words, columns_) +
                       (with_input != nullptr ? with_input->work_for(pixels) : 0));
      if (groups_ == 1) ahead.add(gradient + pixels * shape.outputs, next_pixels * shape.outputs);
      patches.prefetch(ahead, first + pixels, next_pixels);
      if (with_input != nullptr) {
        float* result = gradients.of_input + first * shape.inputs;
        ahead.add(result + pixels * shape.inputs, next_pixels * shape.inputs);
        with_input->find(gradient, pixels, scratch, ahead, result);
      }
      units.fit(gradient, pixels, kGradientBits);
      pack_rows<P>(rows.vectors, pixels, left.at(0), [&](int64_t vector) {
        return [column = gradient + rows.start(vector), stride = shape.outputs,
                per_unit = units.per_unit(vector)](int64_t pixel) {
          return P::lanes_of(load<V>(column + pixel * stride), per_unit);
        };
      });
      const Rows<T> block = patches.block(first, pixels);
      for (int64_t index = 0; index < columns_.panels(); ++index) {
        const Columns<V> panel = columns_.panel(index);
        pack_panel<P>(panel, block.data, block.row_stride, pixels, right.at(0));
        multiply<P>({left.at(0), P::kPerWord, rows.slots() * P::kPerWord}, rows.slots(), words,
                    panel.vectors, right.at(0), ahead,
                    units.adding_to(sums_of(chunk, rows, panel), panel.vectors));
      }
    });
  }

  Convolution<T> layer_;
  Columns<V> outputs_;
  Columns<V> columns_;
  int64_t groups_;
  Chunks chunks_;
  Scratch<float> partials_;
};

static_assert((kBlockPixels * kMostSteps) << kGradientBits <= INT32_MAX);

}  // namespace

template <class T>
void forward(const Convolution<T>& layer, float* output, Finisher& finisher) {
  with_products<T>(layer.instructions, layer.shape.outputs,
                   [&]<class P>(P) { convolve<P>(layer, output, finisher); });
}

template <class T>
void backward(const Convolution<T>& layer, const GradientTensors& gradients) {
  const DenseShape& shape = layer.shape;
  with_products<T>(layer.instructions, std::min(shape.fan_in(), shape.outputs), [&]<class P>(P) {
    const WeightGradient<P> of_weights(layer);
    if (gradients.of_input == nullptr) return of_weights.find(gradients, nullptr);
    const PatchGradient<P> of_patches(layer);
    const bool in_one_pass = is_pointwise(shape) && of_weights.reads_gradient_once();
    of_weights.find(gradients, in_one_pass ? &of_patches : nullptr);
    if (!in_one_pass) find_input_gradient(shape, of_patches, gradients);
  });
}

template void forward(const Convolution<float>&, float*, Finisher&);
template void forward(const Convolution<int16_t>&, float*, Finisher&);
template void backward(const Convolution<float>&, const GradientTensors&);
template void backward(const Convolution<int16_t>&, const GradientTensors&);

}  // namespace qat::cpu::direct
