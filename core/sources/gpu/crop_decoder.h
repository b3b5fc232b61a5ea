#pragma once

#include <ATen/core/Tensor.h>

#include <span>
#include <vector>

#include "core/sources/gpu/jpeg_device.h"
#include "data/augment/encoded_crop.h"

namespace qat {

// Finishes, on a GPU, the images of a batch that the loader left encoded.
class CropDecoder {
 public:
  // The device's memory grows with this, so a batch of more pixels is decoded in parts.
  static constexpr int64_t kPixelsAtOnce = int64_t{1} << 27U;

  // `device` must outlive it.
  explicit CropDecoder(JpegDevice& device, int64_t pixels_at_once = kPixelsAtOnce)
      : device_(device), pixels_at_once_(pixels_at_once) {}

  // Any thread may ask.
  [[nodiscard]] bool takes(std::string_view jpeg, ImageSize extent, const CropBox& window) const;

  // Fills image i of `images` from crops[i], unless that has no JPEG. It works on the current
  // stream, which must be the same at each call, and reads `crops` until that has finished.
  void decode(std::span<const EncodedCrop> crops, const at::Tensor& images);

 private:
  struct Placed {
    const EncodedCrop* crop;
    uint8_t* pixels;
  };

  void decode_part(const std::vector<Placed>& part, const at::Tensor& images);

  JpegDevice& device_;
  int64_t pixels_at_once_;
  at::Tensor windows_;
  at::Tensor tables_;  // The jobs, and then their taps.
  at::Tensor scratch_;
};

}  // namespace qat
