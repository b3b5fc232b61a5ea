#include "data/codecs/png.h"

#include <png.h>

#include <algorithm>
#include <new>

#include "data/codecs/codec.h"

namespace qat {
namespace {

// Through OpenCV, libpng would print these, and its warnings about profiles, for every file.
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

}  // namespace

std::string decode_png(std::string_view bytes, Image& image) {
  const Reader reader;
  png_struct* png = reader.png;
  png_info* info = reader.info;
  if (info == nullptr) throw std::bad_alloc();
  png_set_read_fn(png, &bytes, read_bytes);
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  png_read_info(png, info);
  const ImageSize extent = {png_get_image_width(png, info), png_get_image_height(png, info)};
  check_pixel_limit(extent);

  png_set_expand(png);
  png_set_strip_16(png);
  png_set_strip_alpha(png);
  png_set_gray_to_rgb(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  image.reset(extent);
  for (int pass = 0; pass < passes; ++pass) {
    for (int64_t y = 0; y < extent.height; ++y) png_read_row(png, image.row(y), nullptr);
  }

  png_uint_32 size = 0;
  png_bytep exif = nullptr;
  png_get_eXIf_1(png, info, &size, &exif);
  return {exif, exif + size};
}

}  // namespace qat
