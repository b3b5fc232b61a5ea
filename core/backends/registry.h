#pragma once

// The table of backends. A target names its own in core/quant/target.cpp.

#include <array>

#include "core/backends/backend.h"

namespace qat {

const Backend& executorch_backend();
const Backend& layer_table_backend();
const Backend& litert_backend();
const Backend& litert_micro_backend();
const Backend& onnx_runtime_arm_backend();
const Backend& onnx_runtime_backend();
const Backend& ppl_backend();
const Backend& pytorch_backend();
const Backend& qdq_backend();
const Backend& snpe_backend();
const Backend& tengine_backend();
const Backend& tensorrt_backend();
const Backend& tidl_backend();
const Backend& vitis_backend();

struct NamedBackend {
  std::string_view name;
  const Backend& (*get)();
};

// They are asked in this order whether a file is theirs, and ONNX has no mark to know it by.
inline constexpr auto kBackends = std::to_array<NamedBackend>({
    {"executorch", executorch_backend},
    {"litert", litert_backend},
    {"litert_micro", litert_micro_backend},
    {"layer_table", layer_table_backend},
    {"onnxruntime", onnx_runtime_backend},
    {"onnxruntime_arm", onnx_runtime_arm_backend},
    {"ppl", ppl_backend},
    {"pytorch", pytorch_backend},
    {"qdq", qdq_backend},
    {"snpe", snpe_backend},
    {"tengine", tengine_backend},
    {"tensorrt", tensorrt_backend},
    {"tidl", tidl_backend},
    {"vitis", vitis_backend},
});

}  // namespace qat
