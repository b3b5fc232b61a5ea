#include "core/io/placement_json.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "core/io/json_names.h"

namespace qat {
namespace {

using Json = nlohmann::json;

constexpr std::array kRoundingNames = {"half_even", "half_up", "half_away"};

void require(bool condition, const char* what) {
  if (!condition) throw InputError("{} is impossible", what);
}

Json spec_to_json(const QuantizerSpec& spec) {
  const Scheme& scheme = spec.scheme;
  return {{"bits", spec.bits},
          {"codes", {static_cast<int>(scheme.code_min), static_cast<int>(scheme.code_max)}},
          {"zero_point", scheme.symmetric ? Json(static_cast<int>(scheme.zero_point)) : Json()},
          {"power_of_two", scheme.power_of_two},
          {"per_channel", spec.per_channel},
          {"quantizer", spec.quantizer},
          {"observer", spec.observer},
          {"start_step", spec.start_step}};
}

QuantizerSpec spec_from_json(const Json& json) {
  const Json& zero_point = json.at("zero_point");
  const Scheme scheme = {.code_min = json.at("codes").at(0),
                         .code_max = json.at("codes").at(1),
                         .symmetric = !zero_point.is_null(),
                         .zero_point = zero_point.is_null() ? 0 : zero_point.get<float>(),
                         .power_of_two = json.at("power_of_two")};
  const int bits = json.at("bits");
  require(bits >= 2 && bits <= 16 && scheme.code_min <= scheme.zero_point &&
              scheme.zero_point < scheme.code_max &&
              scheme.code_max - scheme.code_min < static_cast<float>(1 << bits),
          "a range of codes");
  return {bits,
          scheme,
          json.at("per_channel"),
          std::string(find_method(json.at("quantizer").get<std::string>()).name),
          std::string(find_observer(json.at("observer").get<std::string>()).name),
          json.at("start_step")};
}

// JSON has no infinity, and writes null for it.
float bound_from_json(const Json& json) { return json.is_null() ? kInfinity : json.get<float>(); }

Json numerics_to_json(const Numerics& numerics) {
  return {{"rounding", name_in(kRoundingNames, numerics.rounding)},
          {"weight_rounding", name_in(kRoundingNames, numerics.weight_rounding)},
          {"bias_bits", numerics.bias_bits},
          {"short_biases", numerics.short_biases},
          {"folds_norm", numerics.folds_norm}};
}

Numerics numerics_from_json(const Json& json) {
  return {value_in<Rounding>(kRoundingNames, json.at("rounding")),
          value_in<Rounding>(kRoundingNames, json.at("weight_rounding")), json.at("bias_bits"),
          json.at("short_biases"), json.at("folds_norm")};
}

}  // namespace

// Most tensors share a few specs, so each is written once.
Json placement_to_json(const Placement& placement) {
  Json specs = Json::array();
  const auto index_of = [&](const QuantizerSpec& spec) {
    const Json json = spec_to_json(spec);
    const auto index = std::find(specs.begin(), specs.end(), json) - specs.begin();
    if (std::cmp_equal(index, specs.size())) specs.push_back(json);
    return index;
  };
  Json quantizers = Json::array();
  for (const ActivationQuantizer& quantizer : placement.quantizers) {
    quantizers.push_back({{"name", quantizer.name},
                          {"coding", index_of(quantizer.spec)},
                          {"bounds", {quantizer.bounds.below, quantizer.bounds.above}},
                          {"spans_bounds", quantizer.spans_bounds}});
  }
  Json layers = Json::array();
  for (const NodePlacement& placed : placement.nodes) {
    Json& layer = layers.emplace_back(Json::object());
    if (placed.output != kNoQuantizer) layer["output"] = placed.output;
    if (placed.borrows_output) layer["borrows_output"] = true;
    if (placed.inner != kNoQuantizer) layer["inner"] = placed.inner;
    if (placed.weights) layer["weights"] = index_of(*placed.weights);
  }
  return {{"arithmetic", numerics_to_json(placement.numerics)},
          {"codings", specs},
          {"quantizers", quantizers},
          {"layers", layers}};
}

Placement placement_from_json(const Json& json, const Graph& graph) {
  const auto spec_at = [&](size_t index) { return spec_from_json(json.at("codings").at(index)); };
  Placement placement = {numerics_from_json(json.at("arithmetic"))};
  for (const Json& quantizer : json.at("quantizers")) {
    const Json& bounds = quantizer.at("bounds");
    placement.quantizers.push_back({quantizer.at("name"),
                                    spec_at(quantizer.at("coding")),
                                    {bound_from_json(bounds.at(0)), bound_from_json(bounds.at(1))},
                                    quantizer.at("spans_bounds")});
  }
  require(std::cmp_equal(json.at("layers").size(), graph.size()), "the number of layers");
  for (NodeId id = 0; id < graph.size(); ++id) {
    const Node& node = graph[id];
    const Json& layer = json.at("layers").at(id);
    NodePlacement placed = {layer.value("output", kNoQuantizer),
                            layer.value("borrows_output", false),
                            layer.value("inner", kNoQuantizer)};
    if (layer.contains("weights")) placed.weights = spec_at(layer["weights"]);
    for (const int index : {placed.output, placed.inner}) {
      require(index >= kNoQuantizer && index < std::ssize(placement.quantizers), "a quantizer");
    }
    const bool has_inner = node.inner_site() != InnerSite::kNone;
    require((node.has_weights() || !placed.weights) &&
                (has_inner || placed.inner == kNoQuantizer) &&
                (!node.traits().moves_values || placed.output == placement[node.input()].output),
            "a layer's quantization");
    placement.nodes.push_back(std::move(placed));
  }
  return placement;
}

}  // namespace qat
