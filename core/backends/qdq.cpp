#include "core/backends/qdq.h"

#include "core/backends/onnx/session.h"
#include "core/backends/registry.h"

namespace qat {

std::string QdqBackend::write(const ModelCard& card, const LoweredModel& model) const {
  return to_onnx(card, model, OnnxStyle::kQdq).bytes;
}

std::unique_ptr<Runner> QdqBackend::open(const ModelCard& card, std::string_view bytes,
                                         const std::string& source, int threads) const {
  return open_in_onnx_runtime(card, bytes, source, {.threads = threads, .integer_kernels = false});
}

const Backend& qdq_backend() {
  static const QdqBackend backend;
  return backend;
}

}  // namespace qat
