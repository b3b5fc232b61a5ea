#include "core/run/evaluation/clipping.h"

#include <ATen/ops/tensor.h>

#include "core/engine/network.h"
#include "core/io/model_card.h"
#include "core/sources/folder_source.h"
#include "data/loader/loader.h"

namespace qat {
namespace {

constexpr int64_t kClippingImages = 8;

// Undefined if none can be read.
at::Tensor spread_sample(const ImageFolder& images, const Preprocessing& preprocessing) {
  BatchPlan plan(1);
  for (const int64_t index : spread_indices(images.size(), kClippingImages))
    plan[0].push_back({.index = index});
  Loader loader(images, {.preprocessing = preprocessing,
                         .max_batch_size = kClippingImages,
                         .workers = 1,
                         .bad_images = BadImages::kSkip});
  loader.start(plan);
  const std::optional<Batch> batch = loader.next();
  return batch && batch->size > 0 ? as_tensors(*batch).images.clone() : at::Tensor();
}

}  // namespace

std::vector<QuantizerFigures> ClippingProbe::measure(const Model& model, Kernels& kernels) {
  if (!pixels_.defined()) pixels_ = spread_sample(images_, preprocessing_);
  const int64_t count = std::ssize(model.placement().quantizers);
  if (!pixels_.defined() || count == 0) return {};

  // Each histogram is one bin wider on both sides than what is only rounded.
  const at::Tensor grids = model.grids().cpu();
  std::vector<QuantizerFigures> figures;
  std::vector<float> ends;
  for (int64_t index = 0; index < count; ++index) {
    const Grid& grid = static_cast<const Grid*>(grids.const_data_ptr())[index];
    const float below = -grid.lowest_step() * grid.scale;
    const float above = grid.highest_step() * grid.scale;
    const float margin = grid.scale / 2 + (below + above + grid.scale) / (kBins - 2);
    figures.push_back({model.placement().quantizers[index].name, 0.0 - below, above});
    ends.insert(ends.end(), {below + margin, above + margin});
  }
  const at::Tensor spans = at::tensor(ends).to(model.device());
  const at::Tensor counts = spans.new_zeros({count, kBins + 1}, at::kLong);
  std::vector<Histogram> histograms(count);
  for (int64_t index = 0; index < count; ++index) {
    histograms[index] = {counts[index].data_ptr<int64_t>(),
                         static_cast<const ValueRange*>(spans.const_data_ptr()) + index};
  }

  const Mode mode = {.quantize = true, .step = kAfterAllStarts};
  const Workspace workspace(model, ElementType::kFloat32, normalization_of(preprocessing_),
                            Workspace::Use::kInference);
  kernels.stage_weights(workspace.view(), mode);
  Network(model, workspace, kernels)
      .forward(pixels_.to(model.device()), {},
               {.mode = mode, .observes = true, .histograms = histograms});

  const at::Tensor seen = counts.cpu().to(at::kDouble);
  const at::Tensor shares =
      seen.select(1, 0).add(seen.select(1, kBins - 1)).div(seen.sum(1).clamp_min(1));
  for (int64_t index = 0; index < count; ++index)
    figures[index].clipped_share = shares[index].item<double>();
  return figures;
}

}  // namespace qat
