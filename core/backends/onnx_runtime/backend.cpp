#include <utility>

#include "core/backends/onnx/session.h"
#include "core/backends/onnx_runtime/exactness.h"
#include "core/backends/onnx_runtime/kernels.h"
#include "core/backends/onnx_runtime/lookups.h"
#include "core/backends/qdq.h"
#include "core/backends/registry.h"

namespace qat {
namespace {

// ONNX Runtime's integer kernels.
class OnnxRuntimeBackend final : public QdqBackend {
 public:
  explicit OnnxRuntimeBackend(onnx_runtime::Family family) : family_(family) {}

  [[nodiscard]] LoweredModel lower(IntegerModel integers) const override {
    return qat::lower(std::move(integers),
                      std::bind_front(onnx_runtime::add_with_lookups, family_));
  }

  [[nodiscard]] Routine arithmetic(const LoweredModel& model, const LoweredOp& op,
                                   const Processor& processor) const override {
    return onnx_runtime::routine_for(family_, model, op, processor);
  }

  [[nodiscard]] std::string write(const ModelCard& card, const LoweredModel& model) const override {
    return to_onnx(card, model, OnnxStyle::kFusableQdq).bytes;
  }

  [[nodiscard]] std::unique_ptr<Runner> open(const ModelCard& card, std::string_view bytes,
                                             const std::string& source,
                                             int threads) const override {
    return open_in_onnx_runtime(card, bytes, source,
                                {.threads = threads, .integer_kernels = is_for_this_cpu()});
  }

  [[nodiscard]] bool is_exact(const LoweredModel& model) const override {
    return is_for_this_cpu() && onnx_runtime::runs_exactly(model);
  }

 private:
  // The program is built for x86, whose kernels may saturate on weights that are meant for Arm.
  [[nodiscard]] bool is_for_this_cpu() const { return family_ == onnx_runtime::Family::kX86; }

  onnx_runtime::Family family_;
};

}  // namespace

const Backend& onnx_runtime_backend() {
  static const OnnxRuntimeBackend backend(onnx_runtime::Family::kX86);
  return backend;
}

const Backend& onnx_runtime_arm_backend() {
  static const OnnxRuntimeBackend backend(onnx_runtime::Family::kArm);
  return backend;
}

}  // namespace qat
