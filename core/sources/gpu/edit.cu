// The edits of data/augment/edits.h. A block takes an image, since some need all of its pixels.

#include "core/kernels/cuda/launch.cuh"
#include "core/sources/gpu/crop_kernels.h"

namespace qat::gpu {
namespace {

constexpr int kChannels = static_cast<int>(kImageChannels);
constexpr int kLevels = 256;
static_assert(kLevels == kThreads, "a thread looks after one level");

struct Picture {
  uint8_t* pixels;
  int width;
  int height;

  [[nodiscard]] __device__ int area() const { return width * height; }
  [[nodiscard]] __device__ uint8_t* at(int pixel) const {
    return pixels + int64_t{pixel} * kChannels;
  }
  [[nodiscard]] __device__ uint8_t* at(int x, int y) const { return at(y * width + x); }
};

struct Tables {
  unsigned counts[kChannels][kLevels];
  uint8_t new_levels[kChannels][kLevels];
};

__device__ __forceinline__ int own_index() { return static_cast<int>(threadIdx.x); }

template <class Visit>
__device__ __forceinline__ void for_each_pixel(const Picture& image, const Visit& visit) {
  for (int pixel = own_index(); pixel < image.area(); pixel += kThreads) visit(pixel);
  __syncthreads();
}

// torchvision cuts fractions off.
__device__ __forceinline__ uint8_t truncated(float value) {
  return static_cast<uint8_t>(clamped(value, 0, UINT8_MAX));
}

__device__ __forceinline__ float level_of(int value) { return static_cast<float>(value); }

__device__ __forceinline__ uint8_t blended(int value, float other, float factor) {
  return truncated(multiply_add(other, 1 - factor, level_of(value) * factor));
}

__device__ __forceinline__ uint8_t grey_of(const uint8_t* rgb) {
  const float red = level_of(rgb[0]) * 0.2989F;
  return truncated(
      multiply_add(level_of(rgb[2]), 0.114F, multiply_add(level_of(rgb[1]), 0.587F, red)));
}

__device__ void copy_pixels(const Picture& from, const Picture& to) {
  for_each_pixel(from, [&](int pixel) {
    for (int channel = 0; channel < kChannels; ++channel) {
      to.at(pixel)[channel] = from.at(pixel)[channel];
    }
  });
}

__device__ void warp(const Picture& from, const Picture& to, const Edit& edit) {
  const auto& m = edit.matrix;
  for_each_pixel(to, [&](int pixel) {
    const int row = pixel / to.width;
    const float x = level_of(pixel % to.width);
    const float source_x = m[0] * x + m[1] * level_of(row) + m[2];
    const float source_y = m[3] * x + m[4] * level_of(row) + m[5];
    const float left = floorf(source_x);
    const float top = floorf(source_y);
    float sums[kChannels] = {};
    for (int corner = 0; corner < 4; ++corner) {
      const int column = static_cast<int>(left) + corner % 2;
      const int line = static_cast<int>(top) + corner / 2;
      if (column < 0 || column >= from.width || line < 0 || line >= from.height) continue;
      const float weight =
          (1 - fabsf(source_x - level_of(column))) * (1 - fabsf(source_y - level_of(line)));
      for (int channel = 0; channel < kChannels; ++channel) {
        sums[channel] += weight * level_of(from.at(column, line)[channel]);
      }
    }
    for (int channel = 0; channel < kChannels; ++channel) {
      to.at(pixel)[channel] = truncated(rounded(sums[channel]));
    }
  });
}

// Blends with a blur that weighs a pixel five times as much as each neighbour. The border stays.
__device__ void sharpen(const Picture& from, const Picture& to, float factor) {
  for_each_pixel(to, [&](int pixel) {
    const int x = pixel % to.width;
    const int y = pixel / to.width;
    if (x == 0 || y == 0 || x == to.width - 1 || y == to.height - 1) return;
    for (int channel = 0; channel < kChannels; ++channel) {
      const int own = from.at(pixel)[channel];
      int sum = 4 * own;
      for (int tap = 0; tap < 9; ++tap) sum += from.at(x + tap % 3 - 1, y + tap / 3 - 1)[channel];
      const int blurred = (sum + 6) / 13;
      to.at(pixel)[channel] =
          truncated(multiply_add(level_of(blurred - own), 1 - factor, level_of(own)));
    }
  });
}

__device__ void saturate(const Picture& image, float factor) {
  for_each_pixel(image, [&](int pixel) {
    uint8_t* rgb = image.at(pixel);
    const float grey = level_of(grey_of(rgb));
    for (int channel = 0; channel < kChannels; ++channel) {
      rgb[channel] = blended(rgb[channel], grey, factor);
    }
  });
}

// Of each channel, or of grey in the first one's place.
__device__ void count_levels(const Picture& image, bool of_grey, Tables& tables) {
  for (auto& counts : tables.counts) counts[own_index()] = 0;
  __syncthreads();
  for_each_pixel(image, [&](int pixel) {
    const uint8_t* rgb = image.at(pixel);
    for (int channel = 0; channel < (of_grey ? 1 : kChannels); ++channel) {
      atomicAdd(&tables.counts[channel][of_grey ? grey_of(rgb) : rgb[channel]], 1U);
    }
  });
}

// What a histogram says, from the view of one level.
struct Census {
  int lowest = kLevels;
  int highest = 0;
  int64_t below = 0;
  int64_t total = 0;
  int64_t sum = 0;
};

__device__ Census census_of(const unsigned* counts, int own_level) {
  Census census;
  for (int level = 0; level < kLevels; ++level) {
    const int64_t count = counts[level];
    if (count == 0) continue;
    if (census.total == 0) census.lowest = level;
    census.highest = level;
    census.below += level < own_level ? count : 0;
    census.total += count;
    census.sum += count * level;
  }
  return census;
}

__device__ uint8_t new_level(const Edit& edit, int level, int channel, const Tables& tables) {
  const auto unchanged = static_cast<uint8_t>(level);
  if (edit.kind == EditKind::kBrightness) return truncated(level_of(level) * edit.amount);
  if (edit.kind == EditKind::kSolarize) {
    return level_of(level) >= edit.amount ? UINT8_MAX - unchanged : unchanged;
  }
  if (edit.kind == EditKind::kPosterize) {
    const int dropped = 8 - static_cast<int>(edit.amount);
    return static_cast<uint8_t>(level >> dropped << dropped);
  }
  const unsigned* counts = tables.counts[edit.kind == EditKind::kContrast ? 0 : channel];
  const Census census = census_of(counts, level);
  if (edit.kind == EditKind::kContrast) {
    const float mean = static_cast<float>(census.sum) / static_cast<float>(census.total);
    return blended(level, mean, edit.amount);
  }
  if (edit.kind == EditKind::kAutoContrast) {
    const float step = level_of(census.highest - census.lowest) * (1.0F / UINT8_MAX);
    return step == 0 ? unchanged : truncated(level_of(level - census.lowest) / step);
  }
  const int64_t step = (census.total - counts[census.highest]) / UINT8_MAX;
  if (step == 0) return unchanged;
  const int64_t spread = (census.below + step / 2) / step;
  return static_cast<uint8_t>(spread < UINT8_MAX ? spread : UINT8_MAX);
}

// For the edits that map each level of a channel to another.
__device__ void map_levels(const Picture& image, const Edit& edit, Tables& tables) {
  if (edit.kind == EditKind::kContrast || edit.kind == EditKind::kAutoContrast ||
      edit.kind == EditKind::kEqualize) {
    count_levels(image, edit.kind == EditKind::kContrast, tables);
  }
  for (int channel = 0; channel < kChannels; ++channel) {
    tables.new_levels[channel][own_index()] = new_level(edit, own_index(), channel, tables);
  }
  __syncthreads();
  for_each_pixel(image, [&](int pixel) {
    uint8_t* rgb = image.at(pixel);
    for (int channel = 0; channel < kChannels; ++channel) {
      rgb[channel] = tables.new_levels[channel][rgb[channel]];
    }
  });
}

__device__ void erase(const Picture& image, const Edits& edits) {
  const CropBox& box = edits.erased;
  const int width = static_cast<int>(box.width);
  for (int place = own_index(); place < width * box.height; place += kThreads) {
    uint8_t* rgb = image.at(static_cast<int>(box.left) + place % width,
                            static_cast<int>(box.top) + place / width);
    for (int channel = 0; channel < kChannels; ++channel) {
      rgb[channel] = edits.erased_colour[channel];
    }
  }
}

__global__ void __launch_bounds__(kThreads)
    edit_images(const CropJob* jobs, int width, int height) {
  __shared__ Tables tables;
  const CropJob& job = jobs[blockIdx.x];
  const Picture image = {job.pixels, width, height};
  const Picture before = {job.scratch, width, height};
  for (const Edit& edit : job.edits.in_order) {
    if (edit.kind == EditKind::kWarp) {
      copy_pixels(image, before);
      warp(before, image, edit);
    } else if (edit.kind == EditKind::kSharpness) {
      copy_pixels(image, before);
      sharpen(before, image, edit.amount);
    } else if (edit.kind == EditKind::kSaturation) {
      saturate(image, edit.amount);
    } else if (edit.kind != EditKind::kNone) {
      map_levels(image, edit, tables);
    }
  }
  erase(image, job.edits);
}

}  // namespace

void edit_crops(const CropJob* jobs, int count, ImageSize size, CUstream_st* stream) {
  launch(edit_images, dim3(count), stream, jobs, static_cast<int>(size.width),
         static_cast<int>(size.height));
}

}  // namespace qat::gpu
