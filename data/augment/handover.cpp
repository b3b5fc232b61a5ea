#include "data/augment/handover.h"

namespace qat {

bool Handover::offer(ImageReader& reader, ImageSize upright, const CropBox& box,
                     const Preprocessing& preprocessing) const {
  const std::string_view jpeg = reader.jpeg();
  if (jpeg.empty()) return false;
  crop.orientation = reader.orientation();
  crop.extent = upright_extent(upright, crop.orientation);
  if (!takes(jpeg, crop.extent, stored_window(box, crop.extent, crop.orientation))) return false;
  if (flawless_bytes != jpeg.size()) {
    if (!reader.is_plain_jpeg()) return false;
    flawless_bytes = static_cast<uint32_t>(jpeg.size());
  }
  crop.aim_at(box, preprocessing);
  crop.jpeg = jpeg;
  return true;
}

}  // namespace qat
