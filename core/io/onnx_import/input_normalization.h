#pragma once

// The constant factors and offsets that a model applies to its images. As a layer they would be
// quantized, and trained at a rate that is far too high for a factor such as 1/255.

#include "core/io/onnx_import/import.h"
#include "core/io/onnx_import/interpreter.h"

namespace qat::onnx_import {

// Leaves those layers unread, and returns what they computed.
op::Input take_normalization(UnfusedModel& model);

// The values that such a normalization makes sense for.
InputValues values_for(const op::Input& normalization);

}  // namespace qat::onnx_import
