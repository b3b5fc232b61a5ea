#include "core/formats/model_card.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "core/base/error.h"
#include "core/quant/target.h"

namespace qat {
namespace {

using Json = nlohmann::json;

constexpr const char* kVersionKey = "qat_train.format_version";
constexpr const char* kKindKey = "qat_train.kind";
constexpr const char* kModelKey = "qat_train.model";
constexpr int64_t kMaxImageSize = 1 << 14;

// In the order of each enumeration.
constexpr std::array kKindNames = {"float", "int8", "checkpoint"};
constexpr std::array kOpNames = {"input", "conv", "linear", "max_pool", "global_average_pool"};
constexpr std::array kActivationNames = {"none", "relu", "relu6"};
constexpr std::array kInterpolationNames = {"bilinear", "bicubic"};

template <class Enum, size_t kCount>
const char* name_in(const std::array<const char*, kCount>& names, Enum value) {
  return names.at(static_cast<size_t>(value));
}

template <class Enum, size_t kCount>
Enum value_in(const std::array<const char*, kCount>& names, const std::string& name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw InputError("'{}' is unknown", name);
  return static_cast<Enum>(found - names.begin());
}

Json node_to_json(const Node& node) {
  Json json = {{"op", name_in(kOpNames, node.op)},
               {"name", node.name},
               {"input", node.input},
               {"channels", node.channels},
               {"window", node.window.size},
               {"stride", node.window.stride},
               {"padding", node.window.padding},
               {"groups", node.groups},
               {"activation", name_in(kActivationNames, node.activation)}};
  if (const auto& norm = node.norm) {
    json["norm"] = {{"name", norm->name}, {"eps", norm->eps}, {"momentum", norm->momentum}};
  }
  if (node.residual != kNoNode) json["residual"] = node.residual;
  if (node.input_dropout != 0) json["input_dropout"] = node.input_dropout;
  return json;
}

Node node_from_json(const Json& json) {
  Node node = {.op = value_in<Op>(kOpNames, json.at("op")),
               .name = json.at("name"),
               .input = json.at("input"),
               .channels = json.at("channels"),
               .window = {json.at("window"), json.at("stride"), json.at("padding")},
               .groups = json.at("groups"),
               .residual = json.value("residual", kNoNode),
               .activation = value_in<Activation>(kActivationNames, json.at("activation")),
               .input_dropout = json.value("input_dropout", 0.0)};
  if (json.contains("norm")) {
    const Json& norm = json["norm"];
    node.norm = {norm.at("name"), norm.at("eps"), norm.at("momentum")};
  }
  return node;
}

ModelCard card_from_json(const Json& json) {
  const Json& steps = json.at("preprocessing");
  ModelCard card = {.architecture = json.at("architecture"),
                    .class_names = json.at("class_names"),
                    .preprocessing = {.image_size = steps.at("image_size"),
                                      .resize_size = steps.at("resize_size"),
                                      .interpolation = value_in<Interpolation>(
                                          kInterpolationNames, steps.at("interpolation")),
                                      .mean = steps.at("mean"),
                                      .stddev = steps.at("std"),
                                      .exif_rotation = steps.value("exif_rotation", false)},
                    .target = json.at("target"),
                    .full_range_weights = json.at("full_range_weights")};
  find_target(card.target);
  for (const Json& node : json.at("layers")) card.graph.add(node_from_json(node));
  if (std::cmp_not_equal(card.class_names.size(), card.graph.classes())) {
    throw InputError("the classes do not match the last layer");
  }
  for (const int64_t size : {card.preprocessing.image_size, card.preprocessing.resize_size}) {
    if (size < 1 || size > kMaxImageSize) throw InputError("{} is no image size", size);
  }
  return card;
}

}  // namespace

std::map<std::string, std::string> to_metadata(FileKind kind, const ModelCard& card) {
  Json layers = Json::array();
  for (NodeId id = 1; id < card.graph.size(); ++id) layers.push_back(node_to_json(card.graph[id]));
  const Preprocessing& steps = card.preprocessing;
  Json model = {{"architecture", card.architecture},
                {"layers", layers},
                {"class_names", card.class_names},
                {"preprocessing",
                 {{"image_size", steps.image_size},
                  {"resize_size", steps.resize_size},
                  {"interpolation", name_in(kInterpolationNames, steps.interpolation)},
                  {"mean", steps.mean},
                  {"std", steps.stddev}}},
                {"target", card.target},
                {"full_range_weights", card.full_range_weights}};
  if (steps.exif_rotation) model["preprocessing"]["exif_rotation"] = true;
  return {{kVersionKey, std::to_string(kFormatVersion)},
          {kKindKey, name_in(kKindNames, kind)},
          {kModelKey, model.dump()}};
}

FileHeader parse_metadata(const std::map<std::string, std::string>& metadata,
                          const std::string& source) {
  if (!metadata.contains(kVersionKey)) {
    throw InputError(
        "{}: qat-train did not write this file, so it lacks the architecture and class names. Give "
        "a model file from a run's output folder; other weights go in a recipe's model.weights",
        source);
  }
  if (metadata.at(kVersionKey) != std::to_string(kFormatVersion)) {
    throw InputError(
        "{}: has format version {}, and this qat-train reads {}. Use a newer qat-train", source,
        metadata.at(kVersionKey), kFormatVersion);
  }
  try {
    return {value_in<FileKind>(kKindNames, metadata.at(kKindKey)),
            card_from_json(Json::parse(metadata.at(kModelKey)))};
  } catch (const std::exception& error) {
    throw InputError("{}: the description of its model is damaged: {}. Copy or export it again",
                     source, error.what());
  }
}

bool is_utf8(const std::string& text) {
  const auto dump = [&](Json::error_handler_t policy) {
    return Json(text).dump(-1, ' ', false, policy);
  };
  return dump(Json::error_handler_t::ignore) == dump(Json::error_handler_t::replace);
}

}  // namespace qat
