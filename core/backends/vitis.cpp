#include <cmath>

#include "core/backends/qdq.h"
#include "core/backends/registry.h"

namespace qat {
namespace {

// The one slope that a DPU has, which Vitis AI puts in the place of 0.1.
constexpr double kDpuSlope = 26.0 / 256;

// A DPU divides by multiplying and shifting. Vitis AI has a table for five windows, and otherwise
// takes the nearest of the fractions whose numerator is under 128.
double dpu_reciprocal(int64_t height, int64_t width) {
  static const std::map<int64_t, double> of_squares = {
      {3, 7.0 / 64}, {5, 10.0 / 256}, {6, 7.0 / 256}, {7, 21.0 / 1024}, {14, 21.0 / 4096}};
  if (height == width && of_squares.contains(height)) return of_squares.at(height);
  const auto area = static_cast<double>(height * width);
  const double denominator = std::exp2(std::ceil(std::log2(128 * area)) - 1);
  return std::nearbyint(denominator / area) / denominator;
}

void add_as_on_a_dpu(LoweredModel& model, LoweredOp op) {
  const auto divide = [&](int64_t height, int64_t width) {
    op.gain =
        static_cast<float>(dpu_reciprocal(height, width) * static_cast<double>(height * width));
  };
  if (const auto* pool = std::get_if<op::AveragePool>(&op.node.op)) {
    divide(pool->window.height.size, pool->window.width.size);
  } else if (op.node.is<op::GlobalAveragePool>()) {
    divide(model.input_shape(op).height, model.input_shape(op).width);
  } else if (op.node.activation() == Activation::kLeakyRelu &&
             std::abs(op.node.nonlinearity()->leak - 0.1) < 1e-6) {
    op.node.nonlinearity()->leak = kDpuSlope;
  }
  model.add(std::move(op));
}

class VitisBackend final : public QdqBackend {
 public:
  [[nodiscard]] LoweredModel lower(IntegerModel integers) const override {
    return qat::lower(std::move(integers), add_as_on_a_dpu);
  }
};

}  // namespace

const Backend& vitis_backend() {
  static const VitisBackend backend;
  return backend;
}

}  // namespace qat
