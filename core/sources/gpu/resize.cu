#include "core/kernels/cuda/launch.cuh"
#include "core/sources/gpu/crop_kernels.h"
#include "data/augment/resize_taps.h"

namespace qat::gpu {
namespace {

constexpr int kChannels = static_cast<int>(kImageChannels);

__device__ __forceinline__ int to_byte(int sum) {
  const int level = sum >> kWeightBits;
  return level < 0 ? 0 : (level > UINT8_MAX ? UINT8_MAX : level);
}

// A thread a pixel. It repeats the horizontal sums that it shares with the pixels above and below,
// which costs less than storing them would.
__global__ void __launch_bounds__(kThreads) resize(const CropJob* jobs, int width, int height) {
  const CropJob& job = jobs[blockIdx.y];
  const int pixel = static_cast<int>(blockIdx.x * kThreads + threadIdx.x);
  if (pixel >= width * height) return;
  const int y = pixel / width;
  const int x = job.mirror ? width - 1 - pixel % width : pixel % width;
  const DeviceTaps columns = job.columns;
  const DeviceTaps rows = job.rows;
  const int64_t across = job.across;
  const int64_t down = job.down;
  const int32_t* column_weights = columns.weights + int64_t{x} * columns.length;
  const int32_t* row_weights = rows.weights + int64_t{y} * rows.length;
  const uint8_t* corner = job.origin + rows.first[y] * down + columns.first[x] * across;

  int totals[kChannels] = {kHalfWeight, kHalfWeight, kHalfWeight};
  for (int row = 0; row < rows.length; ++row) {
    const int row_weight = row_weights[row];
    if (row_weight == 0) continue;
    int sums[kChannels] = {kHalfWeight, kHalfWeight, kHalfWeight};
    for (int column = 0; column < columns.length; ++column) {
      const uint8_t* source = corner + row * down + column * across;
      const int weight = column_weights[column];
#pragma unroll
      for (int channel = 0; channel < kChannels; ++channel) {
        sums[channel] += weight * source[channel];
      }
    }
#pragma unroll
    for (int channel = 0; channel < kChannels; ++channel) {
      totals[channel] += row_weight * to_byte(sums[channel]);
    }
  }
  uint8_t* result = job.pixels + int64_t{pixel} * kChannels;
#pragma unroll
  for (int channel = 0; channel < kChannels; ++channel) {
    result[channel] = static_cast<uint8_t>(to_byte(totals[channel]));
  }
}

}  // namespace

void resize_crops(const CropJob* jobs, int count, ImageSize size, CUstream_st* stream) {
  launch(resize, dim3(divide_up(size.area(), kThreads), count), stream, jobs,
         static_cast<int>(size.width), static_cast<int>(size.height));
}

}  // namespace qat::gpu
