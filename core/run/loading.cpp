#include "core/run/loading.h"

#include <ATen/ops/from_blob.h>

#include "core/engine/device.h"

namespace qat {

LoaderOptions training_loader_options(const Recipe& recipe, const Machine& machine,
                                      int64_t batch_size) {
  return {.preprocessing = recipe.data.preprocessing,
          .augmentation = recipe.data.augmentation,
          .max_batch_size = batch_size,
          .workers = machine.workers,
          .bad_images = recipe.data.bad_images,
          .cache_bytes = recipe.data.cache_mb * 1'000'000,
          .allocate = [device = machine.device](size_t bytes) {
            return allocate_upload_buffer(device, bytes);
          }};
}

StepInput as_tensors(const Batch& batch, int64_t image_size) {
  const auto view = [](const void* data, at::IntArrayRef shape, at::ScalarType type) {
    return at::from_blob(const_cast<void*>(data), shape, type);
  };
  return {view(batch.pixels, {batch.size, image_size, image_size, 3}, at::kByte),
          view(batch.labels, {batch.size}, at::kLong), view(batch.keys, {batch.size}, at::kLong)};
}

}  // namespace qat
