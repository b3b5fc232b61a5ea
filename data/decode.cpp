#include "data/decode.h"

#include <opencv2/core/version.hpp>

#include "core/base/files.h"
#include "data/codecs/codec.h"
#include "data/codecs/exif.h"
#include "data/codecs/other_formats.h"
#include "data/codecs/png.h"
#include "data/image_format.h"

namespace qat {
namespace {

// An uncompressed image at the pixel limit has up to this many.
constexpr int64_t kMaxFileBytes = 4 * kMaxPixels + (1 << 20);

std::string read_bytes(const std::filesystem::path& path) {
  std::error_code unknown;
  const uintmax_t size = std::filesystem::file_size(path, unknown);
  if (!unknown && size > kMaxFileBytes) {
    throw DecodeError("its {} bytes are past the limit of {}", size, kMaxFileBytes);
  }
  std::string bytes = read_file(path);
  if (bytes.empty()) throw DecodeError("it is empty");
  return bytes;
}

auto naming(const std::filesystem::path& path, const auto& decode) {
  try {
    return decode();
  } catch (const DecodeError& error) {
    throw InputError("{}: cannot decode this file: {}. Replace or remove it", path.string(),
                     error.what());
  }
}

}  // namespace

ImageHeader ImageReader::open(const std::filesystem::path& path) {
  path_ = path;
  return naming(path_, [&] {
    bytes_ = read_bytes(path_);
    return decode_or_defer();
  });
}

ImageHeader ImageReader::decode_or_defer() {
  const auto orientation_in = [&](std::string_view exif) {
    return exif_rotation_ ? exif_orientation(exif) : kUpright;
  };
  int orientation = kUpright;
  deferred_ = false;
  const ImageFormat format = format_of(bytes_);
  if (format == ImageFormat::kJpeg) {
    const JpegHeader header = read_jpeg_header(bytes_);
    orientation = orientation_in(header.exif);
    deferred_ = orientation == kUpright;
    if (deferred_) return {header.extent, header.reducible};
    decode_jpeg(bytes_, 1, image_);
  } else if (format == ImageFormat::kPng) {
    orientation = orientation_in(decode_png(bytes_, image_));
  } else {
    decode_with_opencv(bytes_, exif_rotation_, image_);
  }
  if (orientation != kUpright) image_ = turned_upright(image_, orientation);
  return {image_.extent()};
}

ImageView ImageReader::decode(const CropBox& window, int reduction) {
  return naming(path_, [&] {
    if (deferred_) {
      if (const auto view = jpeg_.decode(bytes_, reduction, window, image_)) return *view;
      decode_jpeg(bytes_, reduction, image_);
    }
    return image_.view().part(window);
  });
}

std::string opencv_version() { return CV_VERSION; }

}  // namespace qat
