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
class Patches {
 public:
  Patches(const DenseShape& shape, const float* input)
      : shape_(shape),
        input_(input),
        block_(is_pointwise(shape) ? 0 : kBlockPixels * shape.fan_in()) {}

  [[nodiscard]] MatrixView block(int64_t first, int64_t pixels) const {
    const int64_t fan_in = shape_.fan_in();
    if (is_pointwise(shape_)) return {input_ + first * fan_in, fan_in, 1};
    const int64_t width = shape_.output_width();
    const int64_t height = shape_.output_height();
    for (int64_t done = 0; done < pixels;) {
      const int64_t row = (first + done) / width;
      const float* image = input_ + row / height * shape_.height * shape_.width * shape_.inputs;
      const int64_t y = row % height;
      for (int64_t x = (first + done) % width; x < width && done < pixels; ++x, ++done) {
        gather(image, y, x, block_.at(done * fan_in));
      }
    }
    return {block_.at(0), fan_in, 1};
  }

 private:
  void gather(const float* image, int64_t y, int64_t x, float* patch) const {
    const int64_t run = shape_.size * shape_.inputs;
    const int64_t row_floats = shape_.width * shape_.inputs;
    const int64_t top = y * shape_.stride - shape_.size / 2;
    const int64_t left = (x * shape_.stride - shape_.size / 2) * shape_.inputs;
    const Cover<Floats4> cover = {run};
    const bool is_inside = left >= 0 && left + run <= row_floats && run >= kFewestLanes;
    for (int64_t in_y = top; in_y < top + shape_.size; ++in_y, patch += run) {
      const bool has_row = in_y >= 0 && in_y < shape_.height;
      const int64_t start = in_y * row_floats + left;
      if (has_row && is_inside) {
        for (int64_t vector = 0; vector < cover.vectors(); ++vector) {
          store(patch + cover.start(vector), load<Floats4>(image + start + cover.start(vector)));
        }
        continue;
      }
      for (int64_t i = 0; i < run; ++i) {
        patch[i] = has_row && left + i >= 0 && left + i < row_floats ? image[start + i] : 0;
      }
    }
  }

  DenseShape shape_;
  const float* input_;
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
    const Patches patches(shape, input);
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
    const Patches patches(shape, input);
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
