#pragma once

// A file's samples as they are stored, for the files that hold more than three bytes of colour.

#include <cstdint>
#include <vector>

#include "data/image.h"
#include "data/preprocessing.h"

namespace qat {

struct Raster {
  ImageSize extent;
  int64_t channels = kImageChannels;  // Grey, grey and alpha, RGB, or RGB and alpha.
  int64_t maximum = UINT8_MAX;        // The highest value that the file allows.
  bool fills_range = false;       // The file says that 16-bit samples are scaled to their maximum.
  std::vector<uint16_t> samples;  // Row by row, and within a pixel channel by channel.
};

// Scales the samples so that their maximum is white, or `full_scale` if that is set and lower and
// they have over 8 bits. Alpha is dropped, unless the colour is flat and alpha holds the picture.
// Returns the highest colour sample if neither file nor `full_scale` says what is white, else 0.
int64_t convert_to_rgb(const Raster& raster, int64_t full_scale, Image& image);

// Whether `image` has one colour, but for what lossy compression adds.
bool is_flat(const Image& image);

}  // namespace qat
