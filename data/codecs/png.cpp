#include "data/codecs/png.h"

#include <png.h>

#include <algorithm>
#include <bit>
#include <new>

#include "data/codecs/codec.h"

namespace qat {
namespace {

// PNGs do not go through OpenCV, since it lets libpng print errors, and warnings about colour
// profiles, for every file.
[[noreturn]] void fail(png_structp /*png*/, const char* message) {
  throw DecodeError("it is a damaged PNG ({})", message);
}

void ignore_warning(png_structp /*png*/, const char* /*message*/) {}

void read_bytes(png_structp png, png_bytep target, size_t count) {
  std::string_view& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (count > rest.size()) throw DecodeError("it is a truncated PNG");
  std::copy_n(rest.begin(), count, target);
  rest.remove_prefix(count);
}

struct Reader {
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, fail, ignore_warning);
  png_infop info = png_create_info_struct(png);

  Reader() = default;
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() { png_destroy_read_struct(&png, &info, nullptr); }
};

// A file that names fewer than 16 significant bits should have them at the top of each sample, and
// some have them at the bottom. Where the samples fit both ways, the file has not said which.
void note_significant_bits(const Reader& reader, Raster& raster) {
  png_color_8p named = nullptr;
  if (raster.channels % 2 == 0 || png_get_sBIT(reader.png, reader.info, &named) == 0) return;
  const int bits = raster.channels < kImageChannels
                       ? named->gray
                       : std::max({named->red, named->green, named->blue});
  if (bits == 16) return;
  const int maximum = (1 << bits) - 1;
  const auto may_be_scaled = [&](int sample) { return sample % (1 << (16 - bits)) <= 1; };
  raster.fills_range = std::ranges::max(raster.samples) > maximum;
  if (!raster.fills_range && !std::ranges::all_of(raster.samples, may_be_scaled)) {
    raster.maximum = maximum;
  }
}

// The EXIF block may come after the pixels. As in Pillow, damage that comes there is no error.
std::string read_exif(const Reader& reader) {
  png_uint_32 size = 0;
  png_bytep exif = nullptr;
  try {
    png_read_end(reader.png, reader.info);
  } catch (const DecodeError&) {
    size = 0;
  }
  png_get_eXIf_1(reader.png, reader.info, &size, &exif);
  return {exif, exif + size};
}

}  // namespace

DecodedPng decode_png(std::string_view bytes, Image& image, Raster& raster) {
  const Reader reader;
  png_struct* png = reader.png;
  png_info* info = reader.info;
  if (info == nullptr) throw std::bad_alloc();
  png_set_read_fn(png, &bytes, read_bytes);
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  png_read_info(png, info);
  const ImageSize extent = {png_get_image_width(png, info), png_get_image_height(png, info)};
  check_pixel_limit(extent);

  const bool deep = png_get_bit_depth(png, info) == 16;
  const bool in_raster = deep || (png_get_color_type(png, info) & PNG_COLOR_MASK_ALPHA) != 0 ||
                         png_get_valid(png, info, PNG_INFO_tRNS) != 0;
  png_set_expand(png);
  if (!in_raster) png_set_gray_to_rgb(png);
  if (deep && std::endian::native == std::endian::little) png_set_swap(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  const auto read_rows = [&](void* start) {
    const size_t row_bytes = png_get_rowbytes(png, info);
    for (int pass = 0; pass < passes; ++pass) {
      for (int64_t y = 0; y < extent.height; ++y) {
        png_read_row(png, static_cast<png_bytep>(start) + y * row_bytes, nullptr);
      }
    }
  };

  raster.extent = extent;
  raster.channels = png_get_channels(png, info);
  raster.maximum = deep ? UINT16_MAX : UINT8_MAX;
  const int64_t count = extent.width * extent.height * raster.channels;
  if (deep) {
    raster.samples.resize(count);
    read_rows(raster.samples.data());
    note_significant_bits(reader, raster);
  } else if (in_raster) {
    std::vector<uint8_t> samples(count);
    read_rows(samples.data());
    raster.samples.assign(samples.begin(), samples.end());
  } else {
    image.reset(extent);
    read_rows(image.row(0));
  }
  return {in_raster, read_exif(reader)};
}

}  // namespace qat
