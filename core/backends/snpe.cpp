#include "core/backends/json_text.h"
#include "core/backends/qdq.h"
#include "core/backends/registry.h"

namespace qat {
namespace {

OrderedJson encodings_of(const std::vector<RangedTensor>& tensors) {
  OrderedJson encodings = OrderedJson::object();
  for (const RangedTensor& tensor : tensors) {
    for (const Grid& grid : tensor.grids) {
      encodings[tensor.name].push_back({{"bitwidth", tensor.bits()},
                                        {"min", grid.lowest_step() * grid.scale},
                                        {"max", grid.highest_step() * grid.scale},
                                        {"scale", grid.scale},
                                        {"offset", static_cast<int>(grid.lowest_step())}});
    }
  }
  return encodings;
}

// Qualcomm's converter takes a float model, and its grids as overrides.
class SnpeBackend final : public QdqBackend {
 public:
  [[nodiscard]] std::vector<std::string> side_files() const override {
    return {kPlainModelFile, "encodings.json"};
  }

  [[nodiscard]] std::vector<std::string> write_side_files(
      const ModelCard& card, const LoweredModel& model) const override {
    OnnxFile plain = to_onnx(card, model, OnnxStyle::kPlain);
    // It would otherwise give them 8 bits.
    plain.weights.insert(plain.weights.end(), plain.biases.begin(), plain.biases.end());
    return {plain.bytes, text_of({{"activation_encodings", encodings_of(plain.activations)},
                                  {"param_encodings", encodings_of(plain.weights)}})};
  }
};

}  // namespace

const Backend& snpe_backend() {
  static const SnpeBackend backend;
  return backend;
}

}  // namespace qat
