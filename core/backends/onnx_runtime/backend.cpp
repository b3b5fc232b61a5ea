#include <utility>

#include "core/backends/onnx/session.h"
#include "core/backends/onnx_runtime/exactness.h"
#include "core/backends/onnx_runtime/kernels.h"
#include "core/backends/onnx_runtime/lookups.h"
#include "core/backends/qdq.h"
#include "core/backends/registry.h"

namespace qat {
namespace {

// ONNX Runtime's integer kernels for x86.
class OnnxRuntimeBackend final : public QdqBackend {
 public:
  [[nodiscard]] LoweredModel lower(IntegerModel integers) const override {
    return qat::lower(std::move(integers), onnx_runtime::add_with_lookups);
  }

  [[nodiscard]] Routine arithmetic(const LoweredModel& model, const LoweredOp& op,
                                   const Processor& processor) const override {
    return onnx_runtime::routine_for(model, op, processor);
  }

  [[nodiscard]] std::string write(const ModelCard& card, const LoweredModel& model) const override {
    return to_onnx(card, model, OnnxStyle::kFusableQdq).bytes;
  }

  [[nodiscard]] std::unique_ptr<Runner> open(const ModelCard& card, std::string_view bytes,
                                             const std::string& source,
                                             int threads) const override {
    return open_in_onnx_runtime(card, bytes, source, {.threads = threads});
  }

  [[nodiscard]] bool is_exact(const LoweredModel& model) const override {
    return onnx_runtime::runs_exactly(model);
  }
};

}  // namespace

const Backend& onnx_runtime_backend() {
  static const OnnxRuntimeBackend backend;
  return backend;
}

}  // namespace qat
