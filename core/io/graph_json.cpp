#include "core/io/graph_json.h"

#include <nlohmann/json.hpp>

#include "core/io/json_names.h"

namespace qat {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Axis, size, stride, padding_before, padding_after, dilation)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Window, height, width, ceil_mode, counts_padding)

namespace {

using Json = nlohmann::json;

constexpr std::array kOpNames = {
    "input",        "conv",      "linear",   "max_pool", "global_average_pool",
    "average_pool", "pointwise", "multiply", "concat",   "channel_select"};
constexpr std::array kActivationNames = {"none",        "relu",       "relu6",   "hardswish",
                                         "hardsigmoid", "leaky_relu", "silu",    "sigmoid",
                                         "gelu",        "tanh",       "erf_gelu"};

Json node_to_json(const Node& node) {
  Json json = {{"op", name_in(kOpNames, node.op)},
               {"name", node.name},
               {"input", node.input},
               {"channels", node.channels},
               {"groups", node.groups},
               {"activation", name_in(kActivationNames, node.activation)}};
  const Axis& axis = node.window.height;
  if (node.window == square_window(axis.size, axis.stride, axis.padding_before)) {
    json.update({{"window", axis.size}, {"stride", axis.stride}, {"padding", axis.padding_before}});
  } else {
    json["window"] = node.window;
  }
  if (const auto& norm = node.norm) {
    json["norm"] = {{"name", norm->name}, {"eps", norm->eps}, {"momentum", norm->momentum}};
  }
  if (node.residual != kNoNode) json["residual"] = node.residual;
  if (node.input_dropout != 0) json["input_dropout"] = node.input_dropout;
  if (node.leak != 0) json["leak"] = node.leak;
  if (!node.others.empty()) json["others"] = node.others;
  if (!node.selection.empty()) json["selection"] = node.selection;
  return json;
}

Node node_from_json(const Json& json) {
  const Json& window = json.at("window");
  Node node = {.op = value_in<Op>(kOpNames, json.at("op")),
               .name = json.at("name"),
               .input = json.at("input"),
               .channels = json.at("channels"),
               .window = window.is_object()
                             ? window.get<Window>()
                             : square_window(window, json.at("stride"), json.at("padding")),
               .groups = json.at("groups"),
               .residual = json.value("residual", kNoNode),
               .activation = value_in<Activation>(kActivationNames, json.at("activation")),
               .input_dropout = json.value("input_dropout", 0.0),
               .leak = json.value("leak", 0.0),
               .others = json.value("others", std::vector<NodeId>()),
               .selection = json.value("selection", std::vector<int64_t>())};
  if (json.contains("norm")) {
    const Json& norm = json["norm"];
    node.norm = {norm.at("name"), norm.at("eps"), norm.at("momentum")};
  }
  return node;
}

}  // namespace

Json graph_to_json(const Graph& graph) {
  Json layers = Json::array();
  for (NodeId id = 1; id < graph.size(); ++id) layers.push_back(node_to_json(graph[id]));
  return layers;
}

Graph graph_from_json(const Json& layers) {
  Graph graph;
  for (const Json& node : layers) graph.add(node_from_json(node));
  return graph;
}

}  // namespace qat
