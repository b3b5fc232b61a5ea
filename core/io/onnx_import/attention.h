// Exporters spell attention out, with its scale on the queries, the keys or their products. Those
// products are followed as Scores, until a second matrix product makes one layer of it all.
#pragma once

#include "core/io/onnx_import/call.h"

namespace qat::onnx_import {

// For a MatMul of two feature maps.
Value begin_attention(const Call& call);

// For any node that reads Scores. Nothing if it is not one of attention's steps.
std::optional<Value> continue_attention(const Call& call);

}  // namespace qat::onnx_import
