#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/graph/graph.h"

namespace qat {

struct ModelShape {
  int64_t classes = 1000;
  // Keeps the resolution through the first layers, for images of about 32 px.
  bool small_stem = false;
  double width = 1;  // Multiplies the channels of a MobileNet.
  TensorShape image = {3, 224, 224};
};

std::vector<std::string> model_names();

// Throws InputError if `name` is not one of model_names(), or has no such width.
Graph build_model(std::string_view name, const ModelShape& shape);

}  // namespace qat
