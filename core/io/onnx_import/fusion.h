#pragma once

#include "core/io/onnx_import/interpreter.h"

namespace qat::onnx_import {

// Joins layers into the units of a Graph, activation(norm(conv(input)) + residual), and returns
// those that lead to the output, renumbered.
std::vector<Layer> fuse(UnfusedModel model);

}  // namespace qat::onnx_import
