#pragma once

// JPEG, through libjpeg-turbo with Pillow's settings. All of these throw DecodeError.

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "data/image.h"

namespace qat {

struct JpegHeader {
  ImageSize extent;
  bool reducible = false;  // It can be decoded at a half, a quarter or an eighth of its size.
  std::string exif;
};

JpegHeader read_jpeg_header(std::string_view bytes);

// The reference: any JPEG, whole, with its sides divided by `reduction` and rounded up.
void decode_jpeg(std::string_view bytes, int reduction, Image& image);

// Gives a window of what decode_jpeg gives, bit for bit, and computes little else. It keeps its
// tables and memory, so a thread needs its own.
class JpegWindowDecoder {
 public:
  JpegWindowDecoder();
  JpegWindowDecoder(const JpegWindowDecoder&) = delete;
  JpegWindowDecoder& operator=(const JpegWindowDecoder&) = delete;
  ~JpegWindowDecoder();

  // The result lies in `image`. There is none unless all of the file, in the window or not, is a
  // flawless baseline JPEG.
  std::optional<ImageView> decode(std::string_view bytes, int reduction, const CropBox& window,
                                  Image& image);

  // Whether all of the file is a flawless baseline JPEG, grey or YCbCr. It computes no pixel.
  bool is_plain(std::string_view bytes);

 private:
  class Coefficients;
  std::unique_ptr<Coefficients> coefficients_;
};

}  // namespace qat
