#include "core/backends/layer_table.h"

#include <span>

#include "core/backends/json_text.h"
#include "core/backends/registry.h"

namespace qat {
namespace {

// With the keys of NNI's calibration config.
OrderedJson grids_by_layer(const IntegerModel& model) {
  OrderedJson table = OrderedJson::object();
  for (NodeId id = 0; id < model.graph.size(); ++id) {
    const Node& node = model.graph[id];
    OrderedJson row = OrderedJson::object();
    const auto add_range = [&](const std::string& side, NodeId of) {
      const std::optional<Grid>& grid = model.nodes[of].output;
      if (!grid) return;
      row[side + "_bits"] = model.placement.quantizers[model.placement[of].output].spec.bits;
      row["tracked_min_" + side] = grid->lowest_step() * grid->scale;
      row["tracked_max_" + side] = grid->highest_step() * grid->scale;
    };
    if (const std::optional<QuantizerSpec>& spec = model.placement[id].weights) {
      const IntegerNode& layer = model.nodes[id];
      const auto count = static_cast<size_t>(spec->per_channel ? model.graph.channels(id) : 1);
      row["weight_bits"] = spec->bits;
      row["weight_scale"] = std::span(layer.weight_scales.const_data_ptr<float>(), count);
      row["weight_zero_point"] =
          spec->scheme.has_zero_point()
              ? OrderedJson(std::span(layer.weight_zero_points.const_data_ptr<int32_t>(), count))
              : OrderedJson(std::vector<int>(count));
    }
    if (node.has_weights()) add_range("input", node.input());
    add_range("output", id);
    if (!row.empty()) table[node.name] = row;
  }
  return table;
}

}  // namespace

std::vector<std::string> LayerTableBackend::write_side_files(const ModelCard& /*card*/,
                                                             const LoweredModel& model) const {
  return {text_of(grids_by_layer(model.integers))};
}

const Backend& layer_table_backend() {
  static const LayerTableBackend backend;
  return backend;
}

}  // namespace qat
