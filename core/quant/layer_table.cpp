#include "core/quant/layer_table.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>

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
  const auto [below, above] = quantizer.bounds;
  return describe(quantizer.spec, quantizer.spans_bounds
                                      ? fmt::format("{:.3g}..{:.3g}", 0 - below, above)
                                      : quantizer.spec.observer);
}

// Such as "4 bits in 19 layers and 8 in 2".
std::string describe(const std::map<int64_t, int64_t>& layers_by_bits) {
  if (layers_by_bits.size() == 1) return fmt::format("{} bits", layers_by_bits.begin()->first);
  std::vector<std::string> parts;
  parts.reserve(layers_by_bits.size());
  for (const auto& [bits, layers] : layers_by_bits) {
    parts.push_back(parts.empty()
                        ? fmt::format("{} bits in {} layer{}", bits, layers, layers > 1 ? "s" : "")
                        : fmt::format("{} in {}", bits, layers));
  }
  return fmt::format("{}", fmt::join(parts, " and "));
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

std::string describe_widths(const Graph& graph, const Placement& placement) {
  std::map<int64_t, int64_t> weights;
  std::map<int64_t, int64_t> inputs;
  double operations = 0;
  for (const NodeId id : graph.all().ids()) {
    if (!graph[id].has_weights()) continue;
    const std::optional<QuantizerSpec>& spec = placement[id].weights;
    const int input = placement[graph[id].input()].output;
    const int64_t weight_bits = spec ? spec->bits : kFloatBits;
    const int64_t input_bits =
        input != kNoQuantizer ? placement.quantizers[input].spec.bits : kFloatBits;
    ++weights[weight_bits];
    ++inputs[input_bits];
    operations += static_cast<double>(graph.multiplications(id) * weight_bits * input_bits);
  }
  return fmt::format(
      "Widths: weights have {}; their inputs {}. An image takes {:.4g} G bit operations.",
      describe(weights), describe(inputs), operations / 1e9);
}

}  // namespace qat
