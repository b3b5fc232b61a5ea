#pragma once

#include <filesystem>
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

struct ForeignModel {
  std::unique_ptr<Runner> runner;
  int64_t image_size = 0;  // 0 if the file leaves it open.
  bool takes_pixels = false;
};

// Any classifier of square RGB images, with channels first or last. Floats are normalized as
// `preprocessing` says. Throws InputError for any other file, and so does its runner.
ForeignModel open_foreign_model(const std::filesystem::path& path,
                                const Preprocessing& preprocessing, int threads);

std::string onnx_runtime_version();

}  // namespace qat
