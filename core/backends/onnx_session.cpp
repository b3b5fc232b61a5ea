#include "core/backends/onnx_session.h"

#include <ATen/ops/empty.h>
#include <onnxruntime_cxx_api.h>

#include "core/base/error.h"
#include "core/backends/onnx_export.h"

namespace qat {
namespace {

Ort::Value as_value(const at::Tensor& tensor) {
  return Ort::Value::CreateTensor<float>(
      Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeCPU), tensor.data_ptr<float>(),
      tensor.numel(), tensor.sizes().data(), tensor.dim());
}

std::map<std::string, std::string> metadata_of(const Ort::Session& session) {
  const Ort::AllocatorWithDefaultOptions allocator;
  const Ort::ModelMetadata source = session.GetModelMetadata();
  std::map<std::string, std::string> metadata;
  for (const auto& key : source.GetCustomMetadataMapKeysAllocated(allocator)) {
    metadata[key.get()] = source.LookupCustomMetadataMapAllocated(key.get(), allocator).get();
  }
  return metadata;
}

}  // namespace

struct OnnxSession::Runtime {
  Ort::Env environment{ORT_LOGGING_LEVEL_FATAL, "qat-train"};
  Ort::Session session{nullptr};
};

OnnxSession::OnnxSession(std::string_view bytes, const std::string& source, int threads)
    : runtime_(std::make_unique<Runtime>()) {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(threads);
  // Spinning threads would take the cores from the image decoders.
  options.AddConfigEntry("session.intra_op.allow_spinning", "0");
  const auto load = [&] {
    try {
      runtime_->session = Ort::Session(runtime_->environment, bytes.data(), bytes.size(), options);
    } catch (const Ort::Exception& error) {
      throw InputError(
          "{}: neither a safetensors file nor an ONNX model that loads ({}). Give one of the model "
          "files from a run's output folder",
          source, error.what());
    }
  };
  load();
  card_ = parse_metadata(metadata_of(runtime_->session), source).card;
  if (card_.placement.numerics.onnx_kernels) return;
  options.AddConfigEntry("session.disable_quant_qdq", "1");
  load();
}

OnnxSession::~OnnxSession() = default;

at::Tensor OnnxSession::logits(const at::Tensor& images) const {
  const at::Tensor planar = images.permute({0, 3, 1, 2}).contiguous();
  at::Tensor logits = at::empty({images.size(0), card_.graph.classes()}, at::kFloat);
  const Ort::Value input = as_value(planar);
  Ort::Value output = as_value(logits);
  runtime_->session.Run(Ort::RunOptions(), &kOnnxInput, &input, 1, &kOnnxOutput, &output, 1);
  return logits;
}

std::string onnx_runtime_version() { return Ort::GetVersionString(); }

}  // namespace qat
