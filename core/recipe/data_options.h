#pragma once

#include <cstdint>
#include <filesystem>

#include "data/preprocessing.h"

namespace qat {

struct DataOptions {
  std::filesystem::path root;
  Preprocessing preprocessing;
  Augmentation augmentation;
  int64_t batch_size = 32;        // Per process and per accumulated pass.
  int64_t global_batch_size = 0;  // If not 0, it takes the place of batch_size.
  int64_t eval_batch_size = 64;
  int64_t workers = 0;  // 0: chosen from the cores that the process has.
};

}  // namespace qat
