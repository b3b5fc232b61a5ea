// What a model's files say about the images that it takes.
#pragma once

#include <array>
#include <optional>

#include "core/io/model_card.h"
#include "core/recipe/recipe.h"

namespace qat {

inline constexpr std::array kKeysFromWeights = {
    "data.image_size", "data.resize_size", "data.crop_mode",  "data.interpolation",
    "data.mean",       "data.std",         "data.full_scale", "data.channels"};

// The file that a model's weights come from. Empty for a model from scratch.
const std::filesystem::path& weights_source(const ModelOptions& options);

// Nothing unless qat-train wrote that file.
std::optional<ModelCard> own_card_of(const ModelOptions& options);

// Gives `recipe` the preprocessing, the architecture and the stem of its model, where it has none
// of its own. That fetches hub models, which can take minutes, so call it before the ranks watch
// each other.
void take_defaults_from_weights(Recipe& recipe);

// The part of that which needs no weights: what an ONNX file shows of its input.
void take_defaults_from_onnx(Recipe& recipe);

// The epsilon that a built-in transformer's weights were trained with, unless `options` give one.
double norm_eps_of(const ModelOptions& options);

// The stem that the model of `card` was trained with. It leaves no trace in a MobileNet's tensors.
Stem stem_of(const ModelCard& card, const ModelOptions& options);

}  // namespace qat
