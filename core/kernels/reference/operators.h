#pragma once

#include "core/kernels/kernels.h"
#include "core/kernels/reference/memory.h"

namespace qat::reference {

class ReferenceKernels final : public Kernels {
 public:
  explicit ReferenceKernels(c10::Device device) : memory_(device) {}

  // In epilogue.cpp.
  void normalize(const Epilogue& epilogue, const BatchStatistics& norm,
                 const SumExchange& exchange) override;
  void count_values(const Epilogue& epilogue, const Sample& sample) override;
  void forward(const Epilogue& epilogue, void* output) override;
  void soften_gradient(const Epilogue& epilogue, void* gradient) override;
  void sum_range_gradients(const Epilogue& epilogue, const void* gradient) override;
  void backward(const Epilogue& epilogue, const OutputGradient& gradient,
                const BatchStatistics* norm, const SumExchange& exchange) override;

  // In weights.cpp.
  void stage_weights(const ModelView& model, Mode mode) override;
  void collect_gradients(const ModelView& model, Mode mode, int first_layer,
                         std::span<const void* const> staged_gradients, bool accumulate) override;
  void fit_weight_scales(const ModelView& model, bool frozen) override;
  void dampen_oscillations(const ModelView& model, Mode mode, const float* strength) override;
  void freeze_oscillations(const ModelView& model, Mode mode,
                           const Oscillations& oscillations) override;

  // In updates.cpp.
  void update_parameters(const ParameterUpdate& update) override;
  void update_statistics(const ModelView& model, const StatisticsUpdate& update) override;
  void fit_grids(const ValueRange* ranges, const Scheme* schemes, Grid* grids, int count) override;

 private:
  Memory memory_;
};

}  // namespace qat::reference
