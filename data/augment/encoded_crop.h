#pragma once

#include <string>

#include "data/augment/edits.h"
#include "data/augment/resize_taps.h"
#include "data/codecs/orientation.h"

namespace qat {

// A training image that is still a JPEG, with all that was drawn for it: the work left to a GPU.
struct EncodedCrop {
  std::string jpeg;
  ImageSize extent;  // This and the window are of the image as it is stored.
  CropBox window;
  int orientation = kUpright;
  AxisTaps columns;  // From the upright window to the model's input.
  AxisTaps rows;
  bool mirror = false;
  Edits edits;

  // `crop` is in the upright image. Set the extent and the orientation first.
  void aim_at(const CropBox& crop, const Preprocessing& preprocessing) {
    const auto [width, height] = preprocessing.image_size;
    window = stored_window(crop, extent, orientation);
    columns = axis_taps(crop.width, width, 0, width, preprocessing.interpolation);
    rows = axis_taps(crop.height, height, 0, height, preprocessing.interpolation);
  }
};

}  // namespace qat
