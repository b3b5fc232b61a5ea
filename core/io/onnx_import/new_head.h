#pragma once

// These change the end of a model's fused layers.

#include <vector>

#include "core/io/onnx_import/import.h"
#include "core/io/onnx_import/layers.h"

namespace qat::onnx_import {

// Removes a last sigmoid or the like, which changes no prediction and would starve the loss of its
// gradient. Says whether there was one.
bool remove_squashing(std::vector<Layer>& layers);

// See ImportOptions. `gave_shares` says that the file ended in a softmax or a squashing function.
// Throws InputError if listed classes are to be kept, but no one layer gives them.
void set_class_count(std::vector<Layer>& layers, const ImportOptions& options, bool gave_shares);

}  // namespace qat::onnx_import
