#pragma once

// The table of backends. A target names its own in core/quant/target.cpp.

#include <array>

#include "core/backends/backend.h"

namespace qat {

const Backend& layer_table_backend();
const Backend& onnx_runtime_backend();
const Backend& qdq_backend();
const Backend& snpe_backend();
const Backend& tensorrt_backend();
const Backend& tidl_backend();

struct NamedBackend {
  std::string_view name;
  const Backend& (*get)();
};

inline constexpr auto kBackends = std::to_array<NamedBackend>({
    {"layer_table", layer_table_backend},
    {"onnxruntime", onnx_runtime_backend},
    {"qdq", qdq_backend},
    {"snpe", snpe_backend},
    {"tensorrt", tensorrt_backend},
    {"tidl", tidl_backend},
});

}  // namespace qat
