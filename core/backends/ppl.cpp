#include "core/backends/json_text.h"
#include "core/backends/layer_table.h"
#include "core/backends/registry.h"

namespace qat {
namespace {

// PPL works out the scale from the two ends, and takes their sum for the zero point. So those of a
// symmetric grid lie half a step from its codes.
OrderedJson quant_info_of(const RangedTensor& tensor) {
  OrderedJson info = {{"bit_width", tensor.bits()}, {"per_channel", tensor.grids.size() > 1}};
  for (const Grid& grid : tensor.grids) {
    const double shift = grid.code_min < 0 ? 0.5 : 0;
    const double scale = grid.scale;
    for (const auto& [key, value] :
         {std::pair("scale", scale), std::pair("zero_point", double{grid.zero_point}),
          std::pair("tensor_min", (grid.lowest_step() + shift) * scale),
          std::pair("tensor_max", (grid.highest_step() + shift) * scale)}) {
      (tensor.grids.size() > 1 ? info[key].emplace_back() : info[key]) = value;
    }
  }
  return info;
}

// ppl.nn takes a float model, and a file with its tensors' ranges and its nodes' types.
class PplBackend final : public LayerTableBackend {
 public:
  [[nodiscard]] std::vector<std::string> side_files() const override {
    return {LayerTableBackend::side_files().front(), kPlainModelFile, "quant.json"};
  }

  [[nodiscard]] std::vector<std::string> write_side_files(
      const ModelCard& card, const LoweredModel& model) const override {
    const OnnxFile plain = to_onnx(card, model, OnnxStyle::kPlain);
    OrderedJson json = {{"quant_info", OrderedJson::object()}, {"op_info", OrderedJson::object()}};
    for (const auto* tensors : {&plain.activations, &plain.within_activations, &plain.weights}) {
      for (const RangedTensor& tensor : *tensors)
        json["quant_info"][tensor.name] = quant_info_of(tensor);
    }
    // Its open source has no wider type, and no zero points, which a model of 0.1.0 has.
    const auto is_int8 = [](const RangedTensor& tensor) {
      return tensor.grids.front().code_min == INT8_MIN;
    };
    if (std::ranges::all_of(plain.activations, is_int8)) {
      for (const std::string& node : plain.products)
        json["op_info"][node] = {{"data_type", "INT8"}};
    }
    return {LayerTableBackend::write_side_files(card, model).front(), plain.bytes, text_of(json)};
  }
};

}  // namespace

const Backend& ppl_backend() {
  static const PplBackend backend;
  return backend;
}

}  // namespace qat
