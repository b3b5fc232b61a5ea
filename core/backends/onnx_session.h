#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <string>
#include <string_view>

#include "core/io/model_card.h"

namespace qat {

// An exported model in ONNX Runtime on the CPU. One for the onnxruntime target runs with the
// options that a user gets by default. Any other runs node by node as it is written, since the
// integer kernels that would replace its nodes can saturate.
class OnnxSession {
 public:
  // Throws InputError, which names `source`, if the bytes are not a model that we exported.
  OnnxSession(std::string_view bytes, const std::string& source, int threads);
  OnnxSession(const OnnxSession&) = delete;
  OnnxSession& operator=(const OnnxSession&) = delete;
  ~OnnxSession();

  [[nodiscard]] const ModelCard& card() const { return card_; }

  // From normalized float NHWC images on the CPU.
  [[nodiscard]] at::Tensor logits(const at::Tensor& images) const;

 private:
  struct Runtime;
  std::unique_ptr<Runtime> runtime_;
  ModelCard card_;
};

std::string onnx_runtime_version();

}  // namespace qat
