#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/graph.h"
#include "core/models/layouts.h"

namespace qat {

struct ModelShape {
  int64_t classes = 1000;
  // Keeps the resolution through the first layers, for images of about 32 px.
  bool small_stem = false;
  double width = 1;  // Multiplies the channels of a MobileNet.
  TensorShape image = {3, 224, 224};
  // These two are for the models with LayerNorm.
  double norm_eps = 0;   // 0: timm's.
  double drop_path = 0;  // The probability that training skips the last block.
};

std::vector<std::string> model_names();

// Whether `name` is one of the transformers or ConvNeXts.
bool has_layer_norms(std::string_view name);

// The first model that has such layers. Empty if none has.
std::string name_of_model(const VitLayout& layout);
std::string name_of_model(const ConvNextLayout& layout);

// Throws InputError if `name` is not one of model_names(), or cannot have that shape.
Graph build_model(std::string_view name, const ModelShape& shape);

}  // namespace qat
