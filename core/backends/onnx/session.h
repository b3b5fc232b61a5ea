#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/backends/backend.h"

namespace qat {

struct SessionOptions {
  int threads = 1;
  bool integer_kernels = true;  // As a user gets by default. Otherwise each node runs as written.
};

// On the CPU. Throws InputError, which names `source`, if the bytes do not load.
std::unique_ptr<Runner> open_in_onnx_runtime(const ModelCard& card, std::string_view bytes,
                                             const std::string& source,
                                             const SessionOptions& options);

std::string onnx_runtime_version();

}  // namespace qat
