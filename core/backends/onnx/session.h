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
  ImageSize image_size;  // 0 where the file leaves it open.
  bool is_grey = false;
  bool takes_pixels = false;
};

// Any classifier of images, with channels first or last. Floats are normalized as `preprocessing`
// says, but a file with one channel gets grey. Throws InputError for any other file, and so does
// its runner.
ForeignModel open_foreign_model(const std::filesystem::path& path,
                                const Preprocessing& preprocessing, int threads);

std::string onnx_runtime_version();

}  // namespace qat
