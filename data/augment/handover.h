#pragma once

#include <atomic>
#include <functional>
#include <string_view>

#include "data/augment/encoded_crop.h"
#include "data/codecs/decode.h"

namespace qat {

// Whether another decoder can give this window of a JPEG. Several threads ask at once.
using JpegFilter = std::function<bool(std::string_view jpeg, ImageSize extent, const CropBox&)>;

// The offer of one image to that decoder.
struct Handover {
  const JpegFilter& takes;
  // The file's size when it was found flawless, which spares later epochs the check. Else 0.
  std::atomic<uint32_t>& flawless_bytes;
  EncodedCrop& crop;

  // Fills in `crop`, apart from its mirror and edits, if the decoder takes the reader's open file.
  // A GPU makes up the pixels that a damaged file lacks, so it is given only flawless ones.
  [[nodiscard]] bool offer(ImageReader& reader, ImageSize upright, const CropBox& box,
                           const Preprocessing& preprocessing) const;
};

}  // namespace qat
