#include "core/quant/layer_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/quant/rules.h"

namespace qat {
namespace {

std::string describe(const QuantizerSpec& spec, const std::string& range) {
  const Scheme& scheme = spec.scheme;
  return fmt::format("{}..{} {}{}{}, {}/{}{}", scheme.code_min, scheme.code_max,
                     scheme.symmetric ? "sym" : "affine", scheme.power_of_two ? " 2^n" : "",
                     spec.per_channel ? " per-channel" : "", spec.quantizer, range,
                     spec.start_step > 0 ? fmt::format(", from step {}", spec.start_step) : "");
}

std::string describe(const ActivationQuantizer& quantizer) {
  return describe(quantizer.spec, quantizer.spans_bounds ? "0..1" : quantizer.spec.observer);
}

}  // namespace

std::vector<std::string> layer_table(const Graph& graph, const Placement& placement) {
  using Row = std::array<std::string, 5>;
  std::vector<Row> rows = {{"layer", "type", "weights", "output", "before add or activation"}};
  for (NodeId id = 0; id < graph.size(); ++id) {
    const NodePlacement& placed = placement[id];
    Row row = {graph[id].name, type_of(graph, id), graph[id].has_weights() ? "float" : "", "float"};
    if (placed.weights) row[2] = describe(*placed.weights, placed.weights->observer);
    if (placed.output != kNoQuantizer) {
      row[3] =
          placed.borrows_output ? "as its input" : describe(placement.quantizers[placed.output]);
    }
    if (placed.inner != kNoQuantizer) row[4] = describe(placement.quantizers[placed.inner]);
    rows.push_back(row);
  }

  std::vector<std::string> lines(rows.size());
  for (size_t column = 0; column < Row().size(); ++column) {
    size_t width = 0;
    for (const Row& row : rows) width = std::max(width, row[column].size());
    for (size_t i = 0; i < rows.size(); ++i) {
      lines[i] += fmt::format("{:{}}", rows[i][column], width + 2);
    }
  }
  for (std::string& line : lines) line.erase(line.find_last_not_of(' ') + 1);
  return lines;
}

}  // namespace qat
