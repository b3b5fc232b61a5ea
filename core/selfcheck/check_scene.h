#pragma once

#include <ATen/core/Generator.h>

#include "core/selfcheck/kernel_check.h"
#include "core/state/workspace.h"

namespace qat {

// Between them, these take every path through the kernels for weights.
std::vector<QuantizationOptions> checked_quantizations();

// Seeded random memory for one kernel call. Two scenes made alike hold the same values.
//
// Whatever decides a code or a mask is a small multiple of a power of two. That arithmetic is then
// exact in any order and any element type, so a flipped code is a fault and never rounding.
class CheckScene {
 public:
  CheckScene(CheckSize size, ElementType type, c10::Device device,
             const QuantizationOptions& quantization = {});

  [[nodiscard]] const ModelView& view() const { return workspace_.view(); }
  [[nodiscard]] const Model& model() const { return model_; }

  // With a residual or a curved activation, it has an inner quantizer.
  Epilogue make_epilogue(bool quantize, bool residual, Activation activation);

  // These return memory that tensors() includes.

  // Multiples of 1/16 in -4..4.
  at::Tensor exact_elements(const std::string& name, at::IntArrayRef shape);
  at::Tensor normal_floats(const std::string& name, at::IntArrayRef shape);
  at::Tensor keep(const std::string& name, const at::Tensor& values);

  // All that a kernel could write.
  [[nodiscard]] NamedTensors& tensors() { return tensors_; }

 private:
  void randomize_channels();
  void randomize_quantizers();
  [[nodiscard]] at::Tensor multiples(at::IntArrayRef shape, int64_t low, int64_t high,
                                     double step) const;

  CheckSize size_;
  at::Generator generator_;
  Model model_;
  Workspace workspace_;
  NamedTensors tensors_;
};

}  // namespace qat
