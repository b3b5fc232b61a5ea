#include "core/kernels/cpu/dense.h"

#include "core/kernels/cpu/matrix_product.h"
#include "core/kernels/cpu/winograd.h"

namespace qat::cpu {
namespace {

constexpr int64_t kBlockPixels = 96;
constexpr int64_t kMostStemInputs = 4;
// More weights than this would not stay in cache, so a task takes only one panel of them.
constexpr int64_t kCachedWeights = 1 << 16;
constexpr int64_t kMostPartialFloats = 1 << 20;

bool is_pointwise(const DenseShape& shape) { return shape.size == 1 && shape.stride == 1; }

// The input as a matrix with a row for each output pixel, a block at a time.
template <class V>
class Patches {
 public:
  Patches(const DenseShape& shape, const float* input)
      : shape_(shape),
        input_(input),
        row_stride_(shape.fan_in() + kLanes<V>),
        block_(is_pointwise(shape) ? 0 : kBlockPixels * row_stride_) {}

  [[nodiscard]] MatrixView block(int64_t first, int64_t pixels) const {
    if (is_pointwise(shape_)) return {input_ + first * shape_.inputs, shape_.inputs, 1};
    const int64_t width = shape_.output_width();
    const int64_t height = shape_.output_height();
    for (int64_t done = 0; done < pixels;) {
      const int64_t row = (first + done) / width;
      const int64_t x = (first + done) % width;
      const int64_t count = std::min(width - x, pixels - done);
      for (int64_t dy = 0; dy < shape_.size; ++dy) {
        const int64_t y = row % height * shape_.stride + dy - shape_.size / 2;
        const int64_t start = (row / height * shape_.height + y) * shape_.width * shape_.inputs;
        gather(y >= 0 && y < shape_.height ? input_ + start : nullptr, x, count,
               block_.at(done * row_stride_ + dy * shape_.size * shape_.inputs));
      }
      done += count;
    }
    return {block_.at(0), row_stride_, 1};
  }

 private:
  // One row of each window, from a row of the input, or from the padding if that is null. It writes
  // whole vectors, whose excess the window's next row replaces.
  void gather(const float* row, int64_t x, int64_t pixels, float* to) const {
    const int64_t run = shape_.size * shape_.inputs;
    const int64_t row_floats = row != nullptr ? shape_.width * shape_.inputs : 0;
    const int64_t step = shape_.stride * shape_.inputs;
    const int64_t last_whole = row_floats - Cover<V>{run}.vectors() * kLanes<V>;
    const int64_t row_stride = row_stride_;
    int64_t left = x * step - shape_.size / 2 * shape_.inputs;
    for (int64_t pixel = 0; pixel < pixels; ++pixel, left += step, to += row_stride) {
      if (left >= 0 && left <= last_whole) {
        for (int64_t at = 0; at < run; at += kLanes<V>) store(to + at, load<V>(row + left + at));
        continue;
      }
      for (int64_t i = 0; i < run; ++i) {
        to[i] = left + i >= 0 && left + i < row_floats ? row[left + i] : 0;
      }
    }
  }

  DenseShape shape_;
  const float* input_;
  int64_t row_stride_;
  Scratch block_;
};

// Cuts a product into tasks, by chunks of pixels and groups of panels, and by its size alone.
template <class V>
class Plan {
 public:
  Plan(const DenseShape& shape, int64_t columns, int64_t most_chunks)
      : columns_{columns},
        pixels_(shape.output_pixels()),
        blocks_((pixels_ + kBlockPixels - 1) / kBlockPixels),
        chunks_(std::clamp<int64_t>(blocks_ / 2, 1, std::max<int64_t>(most_chunks, 1))),
        groups_(shape.fan_in() * shape.outputs > kCachedWeights ? panels() : 1) {}

  [[nodiscard]] int64_t panels() const { return Panel<V>::count(columns_); }
  [[nodiscard]] Panel<V> panel(int64_t index) const { return Panel<V>::of(columns_, index); }
  [[nodiscard]] int64_t chunks() const { return chunks_; }
  [[nodiscard]] int64_t packed_floats(int64_t depth) const {
    return columns_.vectors() * kLanes<V> * depth;
  }

  [[nodiscard]] Scratch packed(MatrixView matrix, int64_t depth) const {
    Scratch result(packed_floats(depth));
    parallel_with<V>(panels(), [&](int64_t index) {
      panel(index).pack(matrix, depth, result.at(panel(index).offset(depth)));
    });
    return result;
  }

  // Calls task(chunk, its pixels, its panels) on all threads.
  template <class Task>
  void run(const Task& task) const {
    parallel_with<V>(chunks_ * groups_, [&](int64_t index) {
      const int64_t chunk = index / groups_;
      Share pixels(blocks_, chunks_, chunk);
      pixels.begin *= kBlockPixels;
      pixels.end = std::min(pixels.end * kBlockPixels, pixels_);
      task(chunk, pixels, Share(panels(), groups_, index % groups_));
    });
  }

 private:
  Cover<V> columns_;
  int64_t pixels_;
  int64_t blocks_;
  int64_t chunks_;
  int64_t groups_;
};

template <class V>
void convolve(const DenseShape& shape, const float* input, const float* weights, float* output) {
  const int64_t fan_in = shape.fan_in();
  const Plan<V> plan(shape, shape.outputs, kMaxChunks);
  const Scratch packed = plan.packed(MatrixView{weights, fan_in, 1}.transposed(), fan_in);
  plan.run([&](int64_t /*chunk*/, Share pixels, Share panels) {
    const Patches<V> patches(shape, input);
    for (int64_t first = pixels.begin; first < pixels.end; first += kBlockPixels) {
      const int64_t count = std::min(kBlockPixels, pixels.end - first);
      const MatrixView block = patches.block(first, count);
      for (int64_t index = panels.begin; index < panels.end; ++index) {
        const Panel<V> panel = plan.panel(index);
        multiply(block, count, fan_in, panel, packed.at(panel.offset(fan_in)),
                 writing_to(output + first * shape.outputs, panel));
      }
    }
  });
}

// Adds up the chunks' packed weight gradients, always in the same order.
template <class V>
void sum_partials(const Plan<V>& plan, const Scratch& partials, int64_t outputs, float* total) {
  parallel_with<V>(plan.panels(), [&](int64_t index) {
    const Panel<V> panel = plan.panel(index);
    const auto write = writing_to(total, panel);
    const float* slot = partials.at(panel.offset(outputs));
    for (int64_t row = 0; row < outputs; ++row) {
      for (int64_t vector = 0; vector < panel.vectors; ++vector, slot += kLanes<V>) {
        V sum = {};
        for (int64_t chunk = 0; chunk < plan.chunks(); ++chunk) {
          sum += load<V>(slot + chunk * plan.packed_floats(outputs));
        }
        write(row, vector, sum);
      }
    }
  });
}

// Both gradients have the input's columns, and come from one pass over the output's gradient.
template <class V>
void convolve_backward(const DenseShape& shape, const float* input, const float* weights,
                       const float* gradient, float* input_gradient, float* weight_gradient) {
  const int64_t fan_in = shape.fan_in();
  const int64_t outputs = shape.outputs;
  const Plan<V> plan(shape, fan_in, std::min(kMaxChunks, kMostPartialFloats / (fan_in * outputs)));
  const Scratch packed = plan.packed({weights, fan_in, 1}, outputs);
  const Scratch partials(plan.chunks() * plan.packed_floats(outputs));
  plan.run([&](int64_t chunk, Share pixels, Share panels) {
    const Patches<V> patches(shape, input);
    const Scratch packed_block(kBlockPixels * kPanelVectors<V> * kLanes<V>);
    for (int64_t first = pixels.begin; first < pixels.end; first += kBlockPixels) {
      const int64_t count = std::min(kBlockPixels, pixels.end - first);
      const MatrixView block = patches.block(first, count);
      const MatrixView given = {gradient + first * outputs, outputs, 1};
      for (int64_t index = panels.begin; index < panels.end; ++index) {
        const Panel<V> panel = plan.panel(index);
        if (input_gradient != nullptr) {
          multiply(given, count, outputs, panel, packed.at(panel.offset(outputs)),
                   writing_to(input_gradient + first * fan_in, panel));
        }
        float* sums = partials.at(chunk * plan.packed_floats(outputs) + panel.offset(outputs));
        if (first == pixels.begin) std::fill_n(sums, outputs * panel.vectors * kLanes<V>, 0.0F);
        panel.pack(block, count, packed_block.at(0));
        multiply(given.transposed(), outputs, count, panel, packed_block.at(0),
                 adding_to(sums, panel));
      }
    }
  });
  sum_partials(plan, partials, outputs, weight_gradient);
}

}  // namespace

bool CpuDenseKernels::takes(const DenseShape& shape, bool with_input_gradient) const {
  if (winograd::is_faster(shape)) return true;
  const bool is_stem = shape.inputs <= kMostStemInputs && !with_input_gradient;
  return (is_pointwise(shape) || is_stem) &&
         std::min(shape.fan_in(), shape.outputs) >= kFewestLanes;
}

void CpuDenseKernels::forward(const DenseShape& shape, const float* input, const float* weights,
                              float* output) {
  if (winograd::is_faster(shape)) {
    return winograd::forward(instructions_, shape, input, weights, output);
  }
  with_vector(instructions_, shape.outputs,
              [&]<class V>(const V&) { convolve<V>(shape, input, weights, output); });
}

void CpuDenseKernels::backward(const DenseShape& shape, const float* input, const float* weights,
                               const float* gradient, float* input_gradient,
                               float* weight_gradient) {
  if (winograd::is_faster(shape)) {
    return winograd::backward(instructions_, shape, input, weights, gradient, input_gradient,
                              weight_gradient);
  }
  with_vector(instructions_, shape.fan_in(), [&]<class V>(const V&) {
    convolve_backward<V>(shape, input, weights, gradient, input_gradient, weight_gradient);
  });
}

}  // namespace qat::cpu
