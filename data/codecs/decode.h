#pragma once

#include <filesystem>
#include <string>

#include "data/codecs/jpeg.h"
#include "data/codecs/raster.h"
#include "data/image.h"
#include "data/index/image_file.h"

namespace qat {

struct ImageHeader {
  ImageSize extent;
  bool reducible = false;
  int64_t unscaled_peak = 0;  // The highest of 16-bit samples, if nothing says what is white.
  double wide_peak = 0;       // Likewise, of floats and of 32-bit samples.

  [[nodiscard]] ImageSize reduced(int reduction) const {
    return {(extent.width + reduction - 1) / reduction,
            (extent.height + reduction - 1) / reduction};
  }
};

// Reads image files by their content, not their extension. It keeps its memory, so a thread needs
// its own. The methods throw InputError, which starts with the path, for a bad file.
class ImageReader {
 public:
  explicit ImageReader(const Preprocessing& steps = {})
      : exif_rotation_(steps.exif_rotation), full_scale_(steps.full_scale) {}

  ImageHeader open(const ImageFile& file);

  // `window` of the open image at 1/`reduction` of its size: 1, or if it is reducible 2, 4 or 8.
  // Whether the file is bad does not depend on these. The view lasts until the next call.
  ImageView decode(const CropBox& window, int reduction = 1);

  ImageView read(const ImageFile& file) { return decode(all_of(open(file).extent)); }

  // The open file, or nothing if it is no JPEG; and how it must be turned.
  [[nodiscard]] std::string_view jpeg() const { return deferred_ ? bytes_ : std::string_view(); }
  [[nodiscard]] int orientation() const { return orientation_; }
  // As JpegWindowDecoder::is_plain, of the open JPEG.
  bool is_plain_jpeg();

 private:
  void decode_or_defer();
  ImageView decode_stored(const CropBox& window, int reduction);

  bool exif_rotation_;
  int64_t full_scale_;
  std::filesystem::path path_;
  std::string bytes_;
  bool deferred_ = false;  // Otherwise image_ holds the whole image.
  ImageHeader stored_;     // Before it is turned upright, as image_ is.
  int orientation_ = 0;
  Raster raster_;
  Image image_;
  Image upright_;
  JpegWindowDecoder jpeg_;
};

std::string opencv_version();

}  // namespace qat
