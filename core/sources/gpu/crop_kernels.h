#pragma once

#include <cstdint>

#include "data/augment/edits.h"

struct CUstream_st;

namespace qat::gpu {

// AxisTaps, in the device's memory.
struct DeviceTaps {
  const int32_t* first = nullptr;
  const int32_t* weights = nullptr;
  int32_t length = 0;
};

// One decoded window, on its way to a place in a batch.
struct CropJob {
  const uint8_t* origin = nullptr;  // The top left pixel, once it is upright.
  int64_t across = 0;               // In bytes. The steps turn the window, so they may be negative.
  int64_t down = 0;
  DeviceTaps columns;
  DeviceTaps rows;
  bool mirror = false;
  Edits edits;
  uint8_t* pixels = nullptr;   // The result: RGB pixels with no gaps.
  uint8_t* scratch = nullptr;  // As large, if there are edits.
};

// Gives the bytes of exact_resize. `jobs` is in the device's memory.
void resize_crops(const CropJob* jobs, int count, ImageSize size, CUstream_st* stream);

// Then carries out each job's edits.
void edit_crops(const CropJob* jobs, int count, ImageSize size, CUstream_st* stream);

}  // namespace qat::gpu
