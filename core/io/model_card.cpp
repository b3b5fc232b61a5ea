#include "core/io/model_card.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>

#include "core/base/error.h"
#include "core/base/seal.h"
#include "core/io/graph_json.h"
#include "core/io/json_names.h"
#include "core/io/placement_json.h"

namespace qat {
namespace {

using Json = nlohmann::json;

constexpr const char* kVersionKey = "qat_train.format_version";
constexpr int64_t kMaxImageSize = 1 << 14;

// In the order of each enumeration.
constexpr std::array kKindNames = {"float", "int8", kCheckpointKind};
constexpr std::array kInterpolationNames = {"bilinear", "bicubic"};
constexpr std::array kInputNames = {"float", "uint8"};
constexpr std::array kCropModeNames = {"center", "squash", "border"};

// A side, or [height, width].
ImageSize size_from_json(const Json& json) {
  const ImageSize size = json.is_array() ? ImageSize{json.at(1), json.at(0)} : square(json);
  if (std::min(size.width, size.height) < 1 || std::max(size.width, size.height) > kMaxImageSize) {
    throw InputError("{} is no image size", size_text(size));
  }
  return size;
}

Json size_to_json(ImageSize size) { return Json::parse(size_text(size)); }

// The last four fields are written only where they ask for something.
Preprocessing preprocessing_from_json(const Json& json) {
  const Preprocessing steps = {
      .image_size = size_from_json(json.at("image_size")),
      .resize_size = size_from_json(json.at("resize_size")),
      .interpolation = value_in<Interpolation>(kInterpolationNames, json.at("interpolation")),
      .mean = json.at("mean"),
      .stddev = json.at("std"),
      .exif_rotation = json.value("exif_rotation", false),
      .full_scale = json.value("full_scale", int64_t{0}),
      .crop_mode = value_in<CropMode>(kCropModeNames, json.value("crop_mode", "center")),
      .channels = value_in<Channels>(kChannelNames, json.value("channels", "rgb"))};
  if (steps.full_scale < 0 || steps.full_scale > kMaxFullScale) {
    throw InputError("{} is no full scale", steps.full_scale);
  }
  return steps;
}

Json preprocessing_to_json(const Preprocessing& steps) {
  Json json = {{"image_size", size_to_json(steps.image_size)},
               {"resize_size", size_to_json(steps.resize_size)},
               {"interpolation", name_in(kInterpolationNames, steps.interpolation)},
               {"mean", steps.mean},
               {"std", steps.stddev}};
  if (steps.exif_rotation) json["exif_rotation"] = true;
  if (steps.full_scale != 0) json["full_scale"] = steps.full_scale;
  if (steps.crop_mode != CropMode::kCenter) {
    json["crop_mode"] = name_in(kCropModeNames, steps.crop_mode);
  }
  if (steps.channels != Channels::kRgb) json["channels"] = name_of(steps.channels);
  return json;
}

ModelCard card_from_json(const Json& json) {
  const Preprocessing preprocessing = preprocessing_from_json(json.at("preprocessing"));
  const op::Input input = {json.value("input_scales", std::vector<float>()),
                           json.value("input_shifts", std::vector<float>())};
  ModelCard card = {
      .architecture = json.at("architecture"),
      .graph = graph_from_json(json.at("layers"), Graph(input_shape(preprocessing), input)),
      .class_names = json.at("class_names"),
      .preprocessing = preprocessing,
      .target = json.at("target"),
      .full_range_weights = json.at("full_range_weights")};
  card.class_list = json.value("class_list", card.class_list);
  card.input = value_in<InputType>(kInputNames, json.value("input", "float"));
  card.packs_weights = json.value("packs_weights", false);
  const std::multiset listed(card.class_list.begin(), card.class_list.end());
  const auto is_listed = [&](const std::string& name) {
    return listed.empty() || listed.count(name) == 1;
  };
  if (!std::ranges::all_of(card.class_names, is_listed)) {
    throw InputError("the classes are not in the class list");
  }
  find_target(card.target);
  card.placement =
      json.contains("placement")
          ? placement_from_json(json["placement"], card.graph)
          : place_quantizers(
                card.graph, {.target = card.target, .full_range_weights = card.full_range_weights});
  if (std::cmp_not_equal(card.class_names.size(), card.graph.classes())) {
    throw InputError("the classes do not match the last layer");
  }
  return card;
}

}  // namespace

std::map<std::string, std::string> to_metadata(FileKind kind, const ModelCard& card) {
  Json model = {{"architecture", card.architecture},
                {"layers", graph_to_json(card.graph)},
                {"class_names", card.class_names},
                {"preprocessing", preprocessing_to_json(card.preprocessing)},
                {"target", card.target},
                {"full_range_weights", card.full_range_weights},
                {"placement", placement_to_json(card.placement)}};
  if (const op::Input& input = card.graph.input(); input.normalizes()) {
    model.update({{"input_scales", input.scales}, {"input_shifts", input.shifts}});
  }
  if (!card.class_list.empty()) model["class_list"] = card.class_list;
  if (card.input != InputType::kFloat) model["input"] = name_in(kInputNames, card.input);
  if (card.packs_weights) model["packs_weights"] = true;
  return {{kVersionKey, std::to_string(kFormatVersion)},
          {kKindKey, name_in(kKindNames, kind)},
          {kModelKey, model.dump()}};
}

std::map<std::string, std::string> to_deployed_metadata(const ModelCard& card) {
  std::map<std::string, std::string> metadata = to_metadata(FileKind::kInt8, card);
  metadata[kChecksumKey] = blank_seal();
  return metadata;
}

bool is_own_file(const std::map<std::string, std::string>& metadata) {
  return metadata.contains(kVersionKey);
}

FileHeader parse_metadata(const std::map<std::string, std::string>& metadata,
                          const std::string& source) {
  if (!is_own_file(metadata)) {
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

}  // namespace qat
