#pragma once

#include <cstdint>
#include <filesystem>

#include "data/index/layout.h"
#include "data/preprocessing.h"

namespace qat {

// Which of a class list's classes the model has outputs for.
enum class HeadClasses : uint8_t { kWhole, kSubset };

enum class DecoderChoice : uint8_t { kAuto, kCpu, kGpu };

struct DataOptions {
  std::filesystem::path root;  // Empty if the layout names the splits.
  DataLayout layout;
  HeadClasses head = HeadClasses::kWhole;
  double val_fraction = 0.1;  // Where there is no validation split.
  double epoch_fraction = 1;
  BadImages bad_images = BadImages::kStop;
  int64_t cache_mb = 0;
  DecoderChoice decoder = DecoderChoice::kAuto;
  double gpu_share = 0;  // Of the training images, with kAuto.
  Preprocessing preprocessing;
  Augmentation augmentation;
  int64_t batch_size = 32;        // Per process and per accumulated pass.
  int64_t global_batch_size = 0;  // If not 0, it takes the place of batch_size.
  int64_t eval_batch_size = 64;
  int64_t workers = 0;  // 0: chosen from the cores that the process has.
};

}  // namespace qat
