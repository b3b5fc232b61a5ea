#include "core/sources/folder_source.h"

#include <ATen/ops/from_blob.h>

#include <utility>

#include "core/engine/device.h"

namespace qat {
namespace {

LoaderOptions for_device(LoaderOptions options, at::Device device, const CropDecoder* decoder) {
  options.allocate = [device](size_t bytes) { return allocate_upload_buffer(device, bytes); };
  if (decoder != nullptr) {
    options.other_decoder_takes = std::bind_front(&CropDecoder::takes, decoder);
  }
  return options;
}

}  // namespace

StepInput as_tensors(const Batch& batch) {
  const auto view = [](const void* data, at::IntArrayRef shape, at::ScalarType type) {
    return at::from_blob(const_cast<void*>(data), shape, type);
  };
  return {view(batch.pixels, {batch.size, batch.extent.height, batch.extent.width, kImageChannels},
               at::kByte),
          view(batch.labels, {batch.size}, at::kLong), view(batch.keys, {batch.size}, at::kLong)};
}

FolderSource::FolderSource(const ImageFolder& images, const FolderSourceOptions& options)
    : shard_{.images = images.size(),
             .seed = options.seed,
             .batch_size = options.loader.max_batch_size,
             .rank = options.rank,
             .world_size = options.world_size,
             .repeats = options.loader.augmentation.value_or(Augmentation()).repeats},
      decoder_(options.loader.offered_share > 0
                   ? std::make_unique<CropDecoder>(*options.jpeg_device)
                   : nullptr),
      loader_(images, for_device(options.loader, options.device, decoder_.get())),
      uploads_(options.device) {}

int64_t FolderSource::start(const Sweep& sweep) {
  shard_.epoch = sweep.epoch;
  shard_.images_per_epoch = sweep.images_per_epoch;
  shard_.first_position = sweep.first_position;
  shard_.max_batches = sweep.max_batches;
  BatchPlan plan = plan_training(shard_);
  const int64_t batches = std::ssize(plan);
  loader_.start(std::move(plan), /*edits=*/sweep.epoch >= 0);
  return batches;
}

std::optional<StepInput> FolderSource::next() {
  const std::optional<Batch> batch = loader_.next();
  if (!batch) return std::nullopt;
  return uploads_.send(as_tensors(*batch), [&](const at::Tensor& images) {
    if (decoder_) decoder_->decode(batch->encoded, images);
  });
}

}  // namespace qat
