#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <string>

namespace qat::tflite {

// A file in LiteRT's own library, on the CPU and with default options.
class LiteRtSession {
 public:
  // Null if the loader finds no libLiteRt.so that has the interface known here. Throws InputError
  // if the library that QAT_LITERT_LIBRARY names is no such one, or if it does not take the file.
  static std::unique_ptr<LiteRtSession> open(std::string bytes, const std::string& source);
  static bool has_library();

  virtual ~LiteRtSession() = default;

  // One image's codes.
  virtual at::Tensor run(const at::Tensor& input) = 0;
};

}  // namespace qat::tflite
