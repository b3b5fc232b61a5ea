#include "core/backends/onnx/session.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/from_blob.h>
#include <fmt/ranges.h>
#include <onnxruntime_cxx_api.h>

#include "core/base/error.h"
#include "core/state/normalization.h"

namespace qat {
namespace {

at::ScalarType torch_type_of(ONNXTensorElementDataType type) {
  switch (type) {
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT:
      return at::kFloat;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16:
      return at::kHalf;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE:
      return at::kDouble;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8:
      return at::kByte;
    case ONNX_TENSOR_ELEMENT_DATA_TYPE_INT8:
      return at::kChar;
    default:
      return at::ScalarType::Undefined;
  }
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
  // Without `bytes` it reads `source`, and so finds any weights that lie beside it.
  OnnxSession(std::string_view bytes, const std::string& source, const Preprocessing& preprocessing,
              const SessionOptions& options)
      : source_(source), integer_kernels_(options.integer_kernels) {
    try {
      session_ = bytes.empty()
                     ? Ort::Session(environment_, source.c_str(), configured(options))
                     : Ort::Session(environment_, bytes.data(), bytes.size(), configured(options));
    } catch (const Ort::Exception& error) {
      throw InputError("{}: ONNX Runtime cannot load it: {}. Copy or export it again", source,
                       error.what());
    }
    read_signature();
    const Preprocessing steps =
        is_grey() ? preprocessing.in_channels(Channels::kGrey) : preprocessing;
    normalization_ = normalization_of(steps);
  }

  [[nodiscard]] ImageSize image_size() const {
    const size_t height = is_planar_ ? 2 : 1;
    return {std::max<int64_t>(input_shape_[height + 1], 0),
            std::max<int64_t>(input_shape_[height], 0)};
  }
  [[nodiscard]] bool is_grey() const { return input_shape_[is_planar_ ? 1 : 3] == 1; }
  [[nodiscard]] bool takes_pixels() const { return torch_type_of(input_type_) == at::kByte; }

  [[nodiscard]] at::Tensor input_for(const at::Tensor& pixels) const override {
    const at::Tensor images =
        takes_pixels() ? in_channels(pixels, normalization_.channels)
                       : normalize_images(pixels, normalization_).to(torch_type_of(input_type_));
    return (is_planar_ ? images.permute({0, 3, 1, 2}) : images).contiguous();
  }

  [[nodiscard]] at::Tensor run(const at::Tensor& input) const override {
    const int64_t fixed_batch = input_shape_[0];
    if (fixed_batch < 1) return run_batch(input);
    std::vector<at::Tensor> logits;
    for (const at::Tensor& part : input.split(fixed_batch)) {
      const at::Tensor filler =
          part.slice(0, 0, 1).expand({fixed_batch - part.size(0), -1, -1, -1});
      logits.push_back(run_batch(at::cat({part, filler}).contiguous()).slice(0, 0, part.size(0)));
    }
    return at::cat(logits);
  }

  [[nodiscard]] std::string library() const override {
    return "ONNX Runtime " + onnx_runtime_version();
  }
  [[nodiscard]] bool is_target_runtime() const override { return integer_kernels_; }

 private:
  void require(bool holds, std::string_view otherwise) const {
    if (holds) return;
    throw InputError(
        "{}: {}. Give a classifier that takes a batch of colour or grey images, as floats or "
        "uint8, "
        "and gives a score for each class",
        source_, otherwise);
  }

  void read_signature() {
    require(session_.GetInputCount() == 1 && session_.GetOutputCount() == 1,
            fmt::format("it has {} inputs and {} outputs", session_.GetInputCount(),
                        session_.GetOutputCount()));
    input_name_ = session_.GetInputNames().front();
    output_name_ = session_.GetOutputNames().front();
    const Ort::TypeInfo input = session_.GetInputTypeInfo(0);
    require(input.GetONNXType() == ONNX_TYPE_TENSOR &&
                session_.GetOutputTypeInfo(0).GetONNXType() == ONNX_TYPE_TENSOR,
            "its input or its output is no tensor");
    input_type_ = input.GetTensorTypeAndShapeInfo().GetElementType();
    require(takes_pixels() || at::isFloatingType(torch_type_of(input_type_)),
            "its input is of another type");
    const std::vector<int64_t>& shape = input_shape_ = input.GetTensorTypeAndShapeInfo().GetShape();
    const auto holds_colours = [&](size_t axis) { return shape[axis] == 1 || shape[axis] == 3; };
    require(shape.size() == 4 && (holds_colours(1) || holds_colours(3)),
            fmt::format("its input has the shape {}", shape));
    is_planar_ = holds_colours(1) && (!holds_colours(3) || !takes_pixels());
  }

  [[nodiscard]] at::Tensor run_batch(const at::Tensor& batch) const try {
    const Ort::Value input = Ort::Value::CreateTensor(
        Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeCPU), batch.data_ptr(),
        batch.nbytes(), batch.sizes().data(), batch.dim(), input_type_);
    const std::array names = {input_name_.c_str(), output_name_.c_str()};
    std::vector<Ort::Value> outputs =
        session_.Run(Ort::RunOptions(), &names[0], &input, 1, &names[1], 1);
    const Ort::TensorTypeAndShapeInfo info = outputs[0].GetTensorTypeAndShapeInfo();
    const at::ScalarType type = torch_type_of(info.GetElementType());
    require(type != at::ScalarType::Undefined, "its output holds no scores");
    const at::Tensor scores =
        at::from_blob(outputs[0].GetTensorMutableRawData(), info.GetShape(), type);
    require(scores.dim() > 1 && scores.size(0) == batch.size(0) && scores[0].squeeze().dim() <= 1,
            fmt::format("its output has the shape {}", info.GetShape()));
    return scores.flatten(1).to(at::kFloat, /*non_blocking=*/false, /*copy=*/true);
  } catch (const Ort::Exception& error) {
    throw InputError(
        "{}: ONNX Runtime cannot run it: {}. Check the size of its images and its batch", source_,
        error.what());
  }

  std::string source_;
  Normalization normalization_;
  bool integer_kernels_;
  Ort::Env environment_{ORT_LOGGING_LEVEL_FATAL, "qat-train"};
  mutable Ort::Session session_{nullptr};
  std::string input_name_;
  std::string output_name_;
  ONNXTensorElementDataType input_type_ = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  std::vector<int64_t> input_shape_;  // -1 where it is open.
  bool is_planar_ = true;
};

}  // namespace

std::unique_ptr<Runner> open_in_onnx_runtime(const ModelCard& card, std::string_view bytes,
                                             const std::string& source,
                                             const SessionOptions& options) {
  return std::make_unique<OnnxSession>(bytes, source, card.preprocessing, options);
}

ForeignModel open_foreign_model(const std::filesystem::path& path,
                                const Preprocessing& preprocessing, int threads) {
  auto session = std::make_unique<OnnxSession>("", path, preprocessing, SessionOptions{threads});
  ForeignModel model = {.image_size = session->image_size(),
                        .is_grey = session->is_grey(),
                        .takes_pixels = session->takes_pixels()};
  model.runner = std::move(session);
  return model;
}

std::string onnx_runtime_version() { return Ort::GetVersionString(); }

}  // namespace qat
