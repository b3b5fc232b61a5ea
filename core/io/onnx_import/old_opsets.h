#pragma once

// What opsets before 7 spell in another way. Caffe2's and CNTK's exporters wrote those.

#include <deque>

#include "core/io/onnx_import/call.h"

namespace qat::onnx_import {

void update_attributes(FileNode& node, int64_t opset);

// Reshapes the inputs that such an opset lines up by itself, and keeps the new ones in `store`.
void update_inputs(Call& call, int64_t opset, std::deque<Value>& store);

}  // namespace qat::onnx_import
