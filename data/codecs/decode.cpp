#include "data/codecs/decode.h"

#include <opencv2/core/version.hpp>

#include "data/codecs/codec.h"
#include "data/codecs/exif.h"
#include "data/codecs/heif.h"
#include "data/codecs/other_formats.h"
#include "data/codecs/png.h"
#include "data/codecs/tiff.h"
#include "data/index/image_format.h"

namespace qat {
namespace {

// An uncompressed image at the pixel limit has up to this many.
constexpr int64_t kMaxFileBytes = 4 * kMaxPixels + (1 << 20);

std::string read_bytes(const ImageFile& file) {
  if (const int64_t size = file.byte_count(); size > kMaxFileBytes) {
    throw DecodeError("its {} bytes are past the limit of {}", size, kMaxFileBytes);
  }
  std::string bytes = file.bytes();
  if (bytes.empty()) throw DecodeError("it is empty");
  return bytes;
}

auto naming(const std::filesystem::path& path, const auto& decode) {
  try {
    return decode();
  } catch (const DecodeError& error) {
    throw InputError("{}: cannot decode this file: {}. Replace it", path.string(), error.what());
  }
}

}  // namespace

ImageHeader ImageReader::open(const ImageFile& file) {
  path_ = file.path;
  naming(path_, [&] {
    bytes_ = read_bytes(file);
    decode_or_defer();
  });
  ImageHeader header = stored_;
  header.extent = upright_extent(stored_.extent, orientation_);
  return header;
}

void ImageReader::decode_or_defer() {
  const auto orientation_in = [&](std::string_view exif) {
    return exif_rotation_ ? exif_orientation(exif) : kUpright;
  };
  const ImageFormat format = format_of(bytes_);
  deferred_ = format == ImageFormat::kJpeg;
  if (deferred_) {
    const JpegHeader header = read_jpeg_header(bytes_);
    orientation_ = orientation_in(header.exif);
    stored_ = {header.extent, header.reducible};
    return;
  }
  bool in_raster = true;
  raster_.fills_range = false;
  double wide_peak = 0;
  if (format == ImageFormat::kPng) {
    const DecodedPng png = decode_png(bytes_, image_, raster_);
    in_raster = png.in_raster;
    orientation_ = orientation_in(png.exif);
  } else if (is_tiff(bytes_)) {
    // It is part of the format, so Pillow and OpenCV always follow it.
    const DecodedTiff tiff = decode_tiff(bytes_, full_scale_, raster_);
    orientation_ = tiff.orientation;
    wide_peak = tiff.wide_peak;
  } else if (format == ImageFormat::kHeif) {
    in_raster = decode_heif(bytes_, image_, raster_);
    orientation_ = kUpright;
  } else {
    in_raster = decode_with_opencv(bytes_, exif_rotation_, image_, raster_);
    orientation_ = kUpright;
  }
  const int64_t peak = in_raster ? convert_to_rgb(raster_, full_scale_, image_) : 0;
  stored_ = {.extent = image_.extent(), .unscaled_peak = peak, .wide_peak = wide_peak};
}

ImageView ImageReader::decode(const CropBox& window, int reduction) {
  const CropBox part = stored_window(window, stored_.reduced(reduction), orientation_);
  const ImageView view = naming(path_, [&] { return decode_stored(part, reduction); });
  if (orientation_ == kUpright) return view;
  upright_ = turned_upright(view, orientation_);
  return upright_.view();
}

ImageView ImageReader::decode_stored(const CropBox& window, int reduction) {
  if (deferred_) {
    if (const auto view = jpeg_.decode(bytes_, reduction, window, image_)) return *view;
    decode_jpeg(bytes_, reduction, image_);
  }
  return image_.view().part(window);
}

bool ImageReader::is_plain_jpeg() {
  return naming(path_, [&] { return jpeg_.is_plain(bytes_); });
}

std::string opencv_version() { return CV_VERSION; }

}  // namespace qat
