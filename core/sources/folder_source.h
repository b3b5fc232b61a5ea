#pragma once

#include "core/sources/gpu/crop_decoder.h"
#include "core/sources/uploads.h"
#include "data/loader/loader.h"

namespace qat {

// Views on the host, which last as long as the batch.
StepInput as_tensors(const Batch& batch);

struct FolderSourceOptions {
  LoaderOptions loader;  // Its max_batch_size is the size of every batch.
  int64_t seed = 0;
  int rank = 0;
  int world_size = 1;
  at::Device device = at::kCPU;
  JpegDevice* jpeg_device = nullptr;  // It decodes the loader's offered_share, and must outlive it.
};

// One rank's share of the image files that class folders or a label list give.
class FolderSource final : public BatchSource {
 public:
  // `images` must outlive it.
  FolderSource(const ImageFolder& images, const FolderSourceOptions& options);

  int64_t start(const Sweep& sweep) override;
  std::optional<StepInput> next() override;
  std::vector<std::string> take_skipped() override { return loader_.take_skipped(); }

 private:
  TrainingShard shard_;
  std::unique_ptr<CropDecoder> decoder_;  // The loader's threads consult it.
  Loader loader_;
  Uploads uploads_;
};

}  // namespace qat
