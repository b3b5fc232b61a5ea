#pragma once

#include "core/formats/onnx_import/import.h"

namespace qat::onnx_import {

// See ImportOptions::classes. Throws InputError if no one layer decides the classes.
void set_class_count(ImportedModel& model, int64_t classes);

}  // namespace qat::onnx_import
