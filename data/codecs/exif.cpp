#include "data/codecs/exif.h"

#include <libexif/exif-data.h>

#include <memory>
#include <new>
#include <opencv2/core.hpp>
#include <string>

#include "data/codecs/opencv.h"

namespace qat {
namespace {

// The codes of cv::flip.
constexpr int kTopToBottom = 0;
constexpr int kLeftToRight = 1;

}  // namespace

int exif_orientation(std::string_view exif) {
  if (exif.empty()) return kUpright;
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(exif_data_new(), exif_data_unref);
  if (!data) throw std::bad_alloc();
  // Otherwise libexif adds the tags that the standard asks for, and drops those that it forbids.
  exif_data_unset_option(data.get(), EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
  const std::string block = std::string(kExifPrefix).append(exif);
  exif_data_load_data(data.get(), reinterpret_cast<const uint8_t*>(block.data()), block.size());
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->size < sizeof(ExifShort)) return kUpright;
  const int orientation = exif_get_short(entry->data, exif_data_get_byte_order(data.get()));
  return orientation >= 1 && orientation <= 8 ? orientation : kUpright;
}

Image turned_upright(const ImageView& image, int orientation) {
  set_up_opencv();
  const auto [mirrored, flipped, transposed] = turn_for(orientation);
  Image upright(upright_extent(image.extent, orientation));
  cv::Mat result = as_mat(upright.view());
  if (transposed) {
    cv::transpose(as_mat(image), result);
  } else {
    as_mat(image).copyTo(result);
  }
  // Transposing first swaps the axes of the other two steps.
  if (transposed ? flipped : mirrored) cv::flip(result, result, kLeftToRight);
  if (transposed ? mirrored : flipped) cv::flip(result, result, kTopToBottom);
  return upright;
}

}  // namespace qat
