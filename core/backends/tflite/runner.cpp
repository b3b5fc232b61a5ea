#include "core/backends/tflite/runner.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/tensor.h>

#include "core/backends/tflite/micro.h"
#include "core/backends/tflite/translation.h"
#include "core/engine/device.h"
#include "core/state/normalization.h"

namespace qat::tflite {
namespace {

constexpr int64_t kLevels = 256;

Grid grid_or_plain(const ValueT& value) { return grid_of(value).value_or(Grid()); }

at::Tensor as_codes(const at::Tensor& steps, const ValueT& value) {
  return steps.add(grid_or_plain(value).zero_point).to(scalar_type_of(value.type));
}

}  // namespace

// In grey pixels every channel has the same level, whichever of them the model takes.
at::Tensor pixel_codes(const ModelCard& card, const FileT& file) {
  const at::Tensor greys =
      at::arange(kLevels).to(at::kByte).view({1, 1, -1, 1}).repeat({1, 1, 1, 3});
  at::Tensor real = normalize_images(greys, normalization_of(card.preprocessing));
  if (const op::Input& own = card.graph.input(); own.normalizes()) {
    real = real.mul(at::tensor(own.scales)).add_(at::tensor(own.shifts));
  }
  const ValueT& input = value_of(file, graph_of(file).inputs.at(0));
  return as_codes(quantized(real, grid_of(input), Rounding::kHalfEven), input)
      .flatten(0, 2)
      .t()
      .contiguous();
}

FileRunner::FileRunner(const ModelCard& card, const FileT& file, Runtime runtime,
                       std::unique_ptr<LiteRtSession> session, std::string source)
    : runtime_(runtime),
      source_(std::move(source)),
      channels_(card.preprocessing.channels),
      pixel_codes_(pixel_codes(card, file)),
      input_(graph_of(file).inputs.at(0)),
      output_(graph_of(file).outputs.at(0)),
      kernels_(make_fused_kernels(at::kCPU)),
      interpreter_(file, runtime, {at::kCPU, kernels_.get()}),
      session_(std::move(session)),
      note_(fmt::format("{} runs in {}", source_, FileRunner::library())) {
  for (const auto& value : graph_of(file).values) values_.push_back(*value);
  if (shape_of(values_.at(output_)) != std::vector<int64_t>{1, card.graph.classes()}) {
    throw std::invalid_argument("it does not give a logit for each class");
  }
  if (runtime == Runtime::kLiteRt && !session_) note_ += ", as libLiteRt.so was not found";
  if (runtime != Runtime::kMicro) return;
  const auto [flash, activations] = footprint_of(file);
  note_ += fmt::format(". A board needs {} bytes of flash for it, and {} for activations", flash,
                       activations);
}

std::string FileRunner::library() const {
  if (session_) return "LiteRT's own library";
  if (runtime_ == Runtime::kExecuTorch) return "our simulation of ExecuTorch";
  return runtime_ == Runtime::kMicro ? "our simulation of LiteRT Micro"
                                     : "our simulation of LiteRT";
}

at::Tensor FileRunner::input_for(const at::Tensor& pixels) const {
  const at::Tensor levels = in_channels(pixels, channels_).to(at::kLong);
  return pixel_codes_.take(levels.add_(at::arange(levels.size(3)), kLevels));
}

at::Tensor FileRunner::simulated(const at::Tensor& input, const Interpreter::Watch& watch) const {
  const at::Tensor steps = input.to(at::kFloat).sub(grid_or_plain(values_[input_]).zero_point);
  if (watch) watch(input_, steps);
  return reading(source_, [&] { return interpreter_({&steps, 1}, watch); });
}

at::Tensor FileRunner::run(const at::Tensor& input) const {
  const Grid logits = grid_or_plain(values_[output_]);
  if (!session_) return simulated(input).mul(logits.scale);
  std::vector<at::Tensor> codes;
  for (const at::Tensor& image : input.split(1)) codes.push_back(session_->run(image));
  return at::cat(codes).to(at::kFloat).sub_(logits.zero_point).mul_(logits.scale);
}

Trace FileRunner::trace(const at::Tensor& pixels) const {
  Trace trace;
  // A .pte has lost the names and numbers of its tensors.
  if (values_[input_].name != kInputName) return trace;
  static_cast<void>(simulated(input_for(pixels), [&](ValueId id, const at::Tensor& steps) {
    const ValueT& value = values_[id];
    if (grid_of(value) || id == input_)
      trace.push_back({value.name, as_codes(steps, value), grid_or_plain(value), id});
  }));
  return trace;
}

}  // namespace qat::tflite
