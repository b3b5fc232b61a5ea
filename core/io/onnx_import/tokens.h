// What Concat, Add, Gather and Slice mean for a transformer's tokens.
#pragma once

#include "core/io/onnx_import/call.h"

namespace qat::onnx_import {

// Whether its last axis is over channels alone, and the one before over all the pixels.
bool ends_in_tokens(const View& view);

// For a Concat of constants, and then of one feature map.
View with_class_tokens(const Call& call, size_t axis);

// Nothing unless `constant` differs from token to token.
std::optional<View> with_positions(const Call& call, const View& view, const Array& constant);

// Nothing unless `axis` is over tokens.
std::optional<View> some_tokens(const Call& call, const View& view, size_t axis,
                                const std::vector<int64_t>& indices);

// The sum of a distilled model's heads, as one that reads both tokens, so that it can be replaced
// or rearranged for other classes. Nothing for other layers.
std::optional<NodeId> joined_heads(Layers& layers, NodeId first, NodeId second);

}  // namespace qat::onnx_import
