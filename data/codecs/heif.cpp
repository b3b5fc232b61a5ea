#include "data/codecs/heif.h"

#include <libheif/heif.h>
#include <libheif/heif_properties.h>

#include <memory>
#include <opencv2/core.hpp>
#include <vector>

#include "core/base/text.h"
#include "data/codecs/codec.h"
#include "data/codecs/opencv.h"

namespace qat {
namespace {

void check(const heif_error& error) {
  if (error.code == heif_error_Ok) return;
  const bool is_rare =
      error.code == heif_error_Unsupported_feature || error.code == heif_error_Plugin_loading_error;
  throw DecodeError("it is a HEIC or AVIF {} ({})", is_rare ? "of a rare kind" : "that is damaged",
                    printable(trim(error.message)));
}

template <class T>
auto owned(T* pointer, auto release) {
  return std::unique_ptr<T, decltype(release)>(pointer, release);
}

// libheif 1.19 would do this before it spreads the colour's samples, which spoils an odd side.
cv::Mat transformed(cv::Mat pixels, const heif_context* context, heif_item_id item) {
  std::vector<heif_property_id> steps(
      heif_item_get_transformation_properties(context, item, nullptr, 0));
  heif_item_get_transformation_properties(context, item, steps.data(),
                                          static_cast<int>(steps.size()));
  for (const heif_property_id step : steps) {
    const heif_item_property_type type = heif_item_get_property_type(context, item, step);
    cv::Mat next;
    if (type == heif_item_property_type_transform_mirror) {
      cv::flip(pixels, next,
               heif_item_get_property_transform_mirror(context, item, step) ==
                       heif_transform_mirror_direction_horizontal
                   ? 1
                   : 0);
    } else if (type == heif_item_property_type_transform_rotation) {
      const int degrees = heif_item_get_property_transform_rotation_ccw(context, item, step);
      if (degrees <= 0) continue;
      cv::rotate(pixels, next, cv::ROTATE_90_COUNTERCLOCKWISE + 1 - degrees / 90);
    } else {
      int left = 0;
      int top = 0;
      int right = 0;
      int bottom = 0;
      heif_item_get_property_transform_crop_borders(context, item, step, pixels.cols, pixels.rows,
                                                    &left, &top, &right, &bottom);
      const cv::Rect kept =
          cv::Rect({left, top}, cv::Point(pixels.cols - right, pixels.rows - bottom)) &
          cv::Rect({}, pixels.size());
      if (kept.empty()) throw DecodeError("its crop lies outside the image");
      next = pixels(kept);
    }
    pixels = next;
  }
  return pixels;
}

}  // namespace

bool decode_heif(std::string_view bytes, Image& image, Raster& raster) {
  static const heif_error started = heif_init(nullptr);
  check(started);
  set_up_opencv();
  const auto context = owned(heif_context_alloc(), heif_context_free);
  // The loader has a thread for each core.
  heif_context_set_max_decoding_threads(context.get(), 0);
  heif_context_get_security_limits(context.get())->max_image_size_pixels = kMaxPixels;
  check(heif_context_read_from_memory_without_copy(context.get(), bytes.data(), bytes.size(),
                                                   nullptr));
  heif_image_handle* primary = nullptr;
  check(heif_context_get_primary_image_handle(context.get(), &primary));
  const auto handle = owned(primary, heif_image_handle_release);
  check_pixel_limit({heif_image_handle_get_width(primary), heif_image_handle_get_height(primary)});

  const bool has_alpha = heif_image_handle_has_alpha_channel(primary) != 0;
  const auto options = owned(heif_decoding_options_alloc(), heif_decoding_options_free);
  options->convert_hdr_to_8bit = 1;
  options->ignore_transformations = 1;
  heif_image* decoded = nullptr;
  check(heif_decode_image(primary, &decoded, heif_colorspace_RGB,
                          has_alpha ? heif_chroma_interleaved_RGBA : heif_chroma_interleaved_RGB,
                          options.get()));
  const auto pixels = owned(decoded, heif_image_release);
  int stride = 0;
  uint8_t* first = heif_image_get_plane(decoded, heif_channel_interleaved, &stride);
  const cv::Mat stored(heif_image_get_height(decoded, heif_channel_interleaved),
                       heif_image_get_width(decoded, heif_channel_interleaved),
                       has_alpha ? CV_8UC4 : CV_8UC3, first, stride);
  const cv::Mat shown = transformed(stored, context.get(), heif_image_handle_get_item_id(primary));
  if (!has_alpha) {
    image.reset({shown.cols, shown.rows});
    shown.copyTo(as_mat(image.view()));
    return false;
  }
  raster = {.extent = {shown.cols, shown.rows}, .channels = shown.channels()};
  raster.samples.resize(shown.total() * shown.channels());
  shown.convertTo(cv::Mat(shown.size(), CV_16UC4, raster.samples.data()), CV_16U);
  return true;
}

}  // namespace qat
