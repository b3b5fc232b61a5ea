#include "core/backends/qdq.h"

#include "core/backends/onnx/builder.h"
#include "core/backends/onnx/session.h"
#include "core/backends/registry.h"
#include "core/state/normalization.h"

namespace qat {

std::string QdqBackend::write(const ModelCard& card, const LoweredModel& model) const {
  return to_onnx(card, model, OnnxStyle::kQdq).bytes;
}

std::optional<Metadata> QdqBackend::metadata_in(std::string_view bytes,
                                                const std::string& /*source*/) const {
  return read_onnx_metadata(bytes);
}

Trace QdqBackend::trace(const ModelCard& card, IntegerModel integers,
                        const at::Tensor& pixels) const {
  const LoweredModel model = lower(std::move(integers));
  const std::vector<at::Tensor> outputs =
      Simulation(model, std::bind_front(&Backend::arithmetic, this), {})
          .outputs_of_operations(normalize_images(pixels, normalization_of(card.preprocessing)));
  return onnx_trace(model, outputs);
}

std::unique_ptr<Runner> QdqBackend::open(const ModelCard& card, std::string_view bytes,
                                         const std::string& source, int threads) const {
  return open_in_onnx_runtime(card, bytes, source, {.threads = threads, .integer_kernels = false});
}

Libraries QdqBackend::libraries() const { return {{"ONNX Runtime", onnx_runtime_version()}}; }

const Backend& qdq_backend() {
  static const QdqBackend backend;
  return backend;
}

}  // namespace qat
