#include <fmt/format.h>

#include "core/backends/layer_table.h"
#include "core/backends/registry.h"

namespace qat {
namespace {

// Tengine's quant_tool_uint8 takes a float model, and a line for each of its tensors. One that has
// no line gets a scale of 0.
class TengineBackend final : public LayerTableBackend {
 public:
  [[nodiscard]] std::vector<std::string> side_files() const override {
    return {LayerTableBackend::side_files().front(), kPlainModelFile, "table.scale"};
  }

  [[nodiscard]] std::vector<std::string> write_side_files(
      const ModelCard& card, const LoweredModel& model) const override {
    const OnnxFile plain = to_onnx(card, model, OnnxStyle::kPlain);
    std::string table;
    for (const auto* tensors : {&plain.activations, &plain.within_activations}) {
      for (const auto& [name, grids] : *tensors) {
        table += fmt::format("{} {} {}\n", name, grids.front().scale, grids.front().zero_point);
      }
    }
    return {LayerTableBackend::write_side_files(card, model).front(), plain.bytes, table};
  }
};

}  // namespace

const Backend& tengine_backend() {
  static const TengineBackend backend;
  return backend;
}

}  // namespace qat
