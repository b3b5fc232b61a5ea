#include "core/backends/companions.h"

#include <nlohmann/json.hpp>
#include <span>

#include "core/backends/onnx_export.h"

namespace qat {
namespace {

using Json = nlohmann::ordered_json;

std::string text_of(const Json& json) { return json.dump(1) + "\n"; }

// TensorRT's scale is a tensor's range / 127.
Json tensorrt_ranges(const OnnxFile& plain) {
  Json ranges = Json::object();
  for (const RangedTensor& tensor : plain.activations)
    ranges[tensor.name] = 127 * tensor.grids[0].scale;
  return {{"tensorrt", {{"blob_range", ranges}}}};
}

Json snpe_encodings(const std::vector<RangedTensor>& tensors) {
  Json encodings = Json::object();
  for (const RangedTensor& tensor : tensors) {
    for (const Grid& grid : tensor.grids) {
      encodings[tensor.name].push_back({{"bitwidth", tensor.spec.bits},
                                        {"min", grid.lowest_step() * grid.scale},
                                        {"max", grid.highest_step() * grid.scale},
                                        {"scale", grid.scale},
                                        {"offset", static_cast<int>(grid.lowest_step())}});
    }
  }
  return encodings;
}

// With the keys of NNI's calibration config.
Json layer_table(const IntegerModel& model) {
  Json table = Json::object();
  for (NodeId id = 0; id < model.graph.size(); ++id) {
    const Node& node = model.graph[id];
    Json row = Json::object();
    const auto add_range = [&](const std::string& side, NodeId of) {
      const std::optional<Grid>& grid = model.nodes[of].output;
      if (!grid) return;
      row[side + "_bits"] = model.placement.quantizers[model.placement[of].output].spec.bits;
      row["tracked_min_" + side] = grid->lowest_step() * grid->scale;
      row["tracked_max_" + side] = grid->highest_step() * grid->scale;
    };
    if (const std::optional<QuantizerSpec>& spec = model.placement[id].weights) {
      const IntegerNode& layer = model.nodes[id];
      const auto count = static_cast<size_t>(spec->per_channel ? node.channels : 1);
      row["weight_bits"] = spec->bits;
      row["weight_scale"] = std::span(layer.weight_scales.const_data_ptr<float>(), count);
      row["weight_zero_point"] =
          spec->scheme.has_zero_point()
              ? Json(std::span(layer.weight_zero_points.const_data_ptr<int32_t>(), count))
              : Json(std::vector<int>(count));
    }
    if (node.has_weights()) add_range("input", node.input);
    add_range("output", id);
    if (!row.empty()) table[node.name] = row;
  }
  return table;
}

}  // namespace

std::map<std::string, std::string> companion_files(const ModelCard& card,
                                                   const IntegerModel& model) {
  const Companion companion = find_target(card.target).companion;
  if (companion == Companion::kNone) return {};
  if (companion == Companion::kLayerTable) return {{kLayerTableFile, text_of(layer_table(model))}};
  if (companion == Companion::kClipModel) {
    return {{kClipModelFile, to_onnx(card, model, OnnxStyle::kClips).bytes}};
  }
  const OnnxFile plain = to_onnx(card, model, OnnxStyle::kPlain);
  if (companion == Companion::kTensorRtRanges) {
    return {{kPlainModelFile, plain.bytes}, {kRangesFile, text_of(tensorrt_ranges(plain))}};
  }
  return {{kPlainModelFile, plain.bytes},
          {kEncodingsFile, text_of({{"activation_encodings", snpe_encodings(plain.activations)},
                                    {"param_encodings", snpe_encodings(plain.weights)}})}};
}

}  // namespace qat
