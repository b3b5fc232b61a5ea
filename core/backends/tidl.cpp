#include "core/backends/qdq.h"
#include "core/backends/registry.h"

namespace qat {
namespace {

// TI's importer takes a float model, and each range from a Clip node.
class TidlBackend final : public QdqBackend {
 public:
  [[nodiscard]] std::vector<std::string> side_files() const override { return {"clip.onnx"}; }

  [[nodiscard]] std::vector<std::string> write_side_files(
      const ModelCard& card, const LoweredModel& model) const override {
    return {to_onnx(card, model, OnnxStyle::kClips).bytes};
  }
};

}  // namespace

const Backend& tidl_backend() {
  static const TidlBackend backend;
  return backend;
}

}  // namespace qat
