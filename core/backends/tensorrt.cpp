#include "core/backends/json_text.h"
#include "core/backends/qdq.h"
#include "core/backends/registry.h"

namespace qat {
namespace {

// TensorRT reads the QDQ file, or else a float one with each tensor's range, which is 127 scales.
class TensorRtBackend final : public QdqBackend {
 public:
  [[nodiscard]] std::vector<std::string> side_files() const override {
    return {kPlainModelFile, "ranges.json"};
  }

  [[nodiscard]] std::vector<std::string> write_side_files(
      const ModelCard& card, const LoweredModel& model) const override {
    const OnnxFile plain = to_onnx(card, model, OnnxStyle::kPlain);
    OrderedJson ranges = OrderedJson::object();
    for (const RangedTensor& tensor : plain.activations) {
      ranges[tensor.name] = 127 * tensor.grids[0].scale;
    }
    return {plain.bytes, text_of({{"tensorrt", {{"blob_range", ranges}}}})};
  }
};

}  // namespace

const Backend& tensorrt_backend() {
  static const TensorRtBackend backend;
  return backend;
}

}  // namespace qat
