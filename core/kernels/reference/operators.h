#pragma once

#include "core/kernels/kernels.h"
#include "core/kernels/reference/memory.h"

namespace qat::reference {

class ReferenceKernels final : public Kernels {
 public:
  explicit ReferenceKernels(c10::Device device) : memory_(device) {}

  // In epilogue.cpp.
  void normalize(const Epilogue& epilogue, const LiveNorm& norm,
                 const SumExchange& exchange) override;
  void forward(const Epilogue& epilogue, void* output) override;
  void backward(const Epilogue& epilogue, const OutputGradient& gradient, const LiveNorm* norm,
                const SumExchange& exchange) override;

  // In weights.cpp.
  void stage_weights(const ModelView& model, Mode mode) override;
  void collect_gradients(const ModelView& model, Mode mode, int first_layer,
                         std::span<const void* const> staged_gradients, bool accumulate) override;
  void fit_weight_scales(const ModelView& model, bool frozen) override;

  // In updates.cpp.
  void update_parameters(const ParameterUpdate& update) override;
  void update_statistics(const ModelView& model, const StatisticsUpdate& update) override;

 private:
  Memory memory_;
};

}  // namespace qat::reference
