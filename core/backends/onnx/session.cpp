#include "core/backends/onnx/session.h"

#include <ATen/ops/empty.h>
#include <onnxruntime_cxx_api.h>

#include "core/backends/onnx/export.h"
#include "core/base/error.h"

namespace qat {
namespace {

Ort::Value as_value(const at::Tensor& tensor) {
  return Ort::Value::CreateTensor<float>(
      Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeCPU), tensor.data_ptr<float>(),
      tensor.numel(), tensor.sizes().data(), tensor.dim());
}

Ort::SessionOptions configured(const SessionOptions& wanted) {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(wanted.threads);
  // Spinning threads would take the cores from the image decoders.
  options.AddConfigEntry("session.intra_op.allow_spinning", "0");
  if (!wanted.integer_kernels) options.AddConfigEntry("session.disable_quant_qdq", "1");
  return options;
}

class OnnxSession final : public Runner {
 public:
  OnnxSession(std::string_view bytes, int64_t classes, const SessionOptions& options)
      : session_(environment_, bytes.data(), bytes.size(), configured(options)),
        classes_(classes),
        integer_kernels_(options.integer_kernels) {}

  [[nodiscard]] at::Tensor logits(const at::Tensor& images) const override {
    const at::Tensor planar = images.permute({0, 3, 1, 2}).contiguous();
    at::Tensor logits = at::empty({images.size(0), classes_}, at::kFloat);
    const Ort::Value input = as_value(planar);
    Ort::Value output = as_value(logits);
    session_.Run(Ort::RunOptions(), &kOnnxInput, &input, 1, &kOnnxOutput, &output, 1);
    return logits;
  }

  [[nodiscard]] std::string library() const override {
    return "ONNX Runtime " + onnx_runtime_version();
  }
  [[nodiscard]] bool is_target_runtime() const override { return integer_kernels_; }

 private:
  Ort::Env environment_{ORT_LOGGING_LEVEL_FATAL, "qat-train"};
  mutable Ort::Session session_;
  int64_t classes_;
  bool integer_kernels_;
};

}  // namespace

std::unique_ptr<Runner> open_in_onnx_runtime(const ModelCard& card, std::string_view bytes,
                                             const std::string& source,
                                             const SessionOptions& options) {
  try {
    return std::make_unique<OnnxSession>(bytes, card.graph.classes(), options);
  } catch (const Ort::Exception& error) {
    throw InputError("{}: ONNX Runtime cannot load it: {}. Copy or export it again", source,
                     error.what());
  }
}

std::string onnx_runtime_version() { return Ort::GetVersionString(); }

}  // namespace qat
