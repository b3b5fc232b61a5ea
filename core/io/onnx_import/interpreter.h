#pragma once

#include <vector>

#include "core/io/onnx_import/layers.h"

namespace qat::onnx_import {

struct UnfusedModel {
  std::vector<Layer> layers;  // Not all of them lead to the output.
  NodeId output = kNoNode;
};

// Runs the file on shapes in place of images. Throws InputError, which lists the unsupported nodes.
UnfusedModel interpret(OnnxFile& file, MapSize image, Budget& budget);

}  // namespace qat::onnx_import
