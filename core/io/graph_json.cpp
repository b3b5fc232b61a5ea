#include "core/io/graph_json.h"

#include <nlohmann/json.hpp>

#include "core/io/json_names.h"

namespace qat {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Axis, size, stride, padding_before, padding_after, dilation)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Window, height, width, ceil_mode, counts_padding)

namespace {

using Json = nlohmann::json;

constexpr std::array kActivationNames = {"none",        "relu",       "relu6",   "hardswish",
                                         "hardsigmoid", "leaky_relu", "silu",    "sigmoid",
                                         "gelu",        "tanh",       "erf_gelu"};

// Visits an operator's fields.
struct FieldWriter {
  Json& json;

  void operator()(const char* key, const auto& value) const { json[key] = value; }

  void operator()(const Window& window) const {
    const Axis& axis = window.height;
    if (window == square_window(axis.size, axis.stride, axis.padding_before)) {
      json.update(
          {{"window", axis.size}, {"stride", axis.stride}, {"padding", axis.padding_before}});
      return;
    }
    json["window"] = window;
    json.erase("stride");
    json.erase("padding");
  }

  void operator()(const Weights& weights) const {
    if (const auto& norm = weights.norm) {
      json["norm"] = {{"name", norm->name}, {"eps", norm->eps}, {"momentum", norm->momentum}};
    }
    if (weights.input_dropout != 0) json["input_dropout"] = weights.input_dropout;
  }

  void operator()(const Nonlinearity& nonlinearity) const {
    json["activation"] = name_in(kActivationNames, nonlinearity.activation);
    if (nonlinearity.leak != 0) json["leak"] = nonlinearity.leak;
    if (nonlinearity.rescales) json["rescales"] = true;
  }
};

struct FieldReader {
  const Json& json;

  void operator()(const char* key, auto& value) const { json.at(key).get_to(value); }

  void operator()(Window& window) const {
    const Json& given = json.at("window");
    window = given.is_object() ? given.get<Window>()
                               : square_window(given, json.at("stride"), json.at("padding"));
  }

  void operator()(Weights& weights) const {
    weights = {.channels = json.at("channels"), .input_dropout = json.value("input_dropout", 0.0)};
    if (!json.contains("norm")) return;
    const Json& norm = json["norm"];
    weights.norm = {norm.at("name"), norm.at("eps"), norm.at("momentum")};
  }

  void operator()(Nonlinearity& nonlinearity) const {
    nonlinearity = {value_in<Activation>(kActivationNames, json.at("activation")),
                    json.value("leak", 0.0), json.value("rescales", false)};
  }
};

void visit_fields(Op& op, const auto& visit) {
  std::visit(
      [&](auto& kind) {
        if constexpr (requires { kind.visit_fields(visit); }) kind.visit_fields(visit);
      },
      op);
}

Json node_to_json(Node node, int64_t channels) {
  // Every layer of format 1 has these fields, whatever its operator.
  Json json = {{"op", node.traits().name},
               {"name", node.name},
               {"input", node.input()},
               {"channels", channels},
               {"groups", 1}};
  const FieldWriter write = {json};
  write(Window());
  write(Nonlinearity());
  visit_fields(node.op, write);
  if (node.residual() != kNoNode) {
    json["residual"] = node.residual();
  } else if (node.inputs.size() > 1) {
    json["others"] = std::vector(node.inputs.begin() + 1, node.inputs.end());
  }
  return json;
}

Op op_named(const std::string& name) {
  for (const Op& op : all_ops()) {
    if (traits_of(op).name == name) return op;
  }
  throw InputError("'{}' is unknown", name);
}

Node node_from_json(const Json& json) {
  Node node = {json.at("name"), json.value("others", std::vector<NodeId>()),
               op_named(json.at("op"))};
  node.inputs.insert(node.inputs.begin(), json.at("input").get<NodeId>());
  if (const NodeId residual = json.value("residual", kNoNode); residual != kNoNode) {
    node.inputs.push_back(residual);
  }
  visit_fields(node.op, FieldReader{json});
  if (json.at("activation") != name_in(kActivationNames, node.activation()) ||
      json.contains("norm") != (node.norm() != nullptr)) {
    throw InputError("layer '{}' cannot have an activation or a batch norm", node.name);
  }
  return node;
}

}  // namespace

Json graph_to_json(const Graph& graph) {
  Json layers = Json::array();
  for (NodeId id = 1; id < graph.size(); ++id) {
    layers.push_back(node_to_json(graph[id], graph.channels(id)));
  }
  return layers;
}

Graph graph_from_json(const Json& layers, Graph graph) {
  for (const Json& node : layers) graph.add(node_from_json(node));
  return graph;
}

}  // namespace qat
