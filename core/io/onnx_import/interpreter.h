#pragma once

#include <optional>
#include <vector>

#include "core/io/onnx_import/layers.h"

namespace qat::onnx_import {

struct UnfusedModel {
  std::vector<Layer> layers;  // Not all of them lead to the output.
  NodeId output = kNoNode;
  bool gave_shares = false;  // A last softmax was left out.
};

// Runs the file on shapes in place of images. Throws InputError, which lists the unsupported nodes.
UnfusedModel interpret(OnnxFile& file, const TensorShape& image, Budget& budget);

// Only as far as the first convolution or matrix product. Nothing if that cannot be reached.
std::optional<UnfusedModel> interpret_front(OnnxFile& file, const TensorShape& image,
                                            Budget& budget);

}  // namespace qat::onnx_import
