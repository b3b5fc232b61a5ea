#include "data/transform.h"

#include <algorithm>
#include <cstring>

#include "core/base/error.h"
#include "data/crop_geometry.h"
#include "data/fast_resize.h"

namespace qat {

void Transform::apply(const std::filesystem::path& file, Random random, uint8_t* pixels) {
  if (!augmentation_) {
    resize_and_crop_centre(reader_.read(file), pixels);
    return;
  }
  const Augmentation& augmentation = *augmentation_;
  const ImageView crop = read_random_crop(file, augmentation, random);
  const ImageSize square = {preprocessing_.image_size, preprocessing_.image_size};
  const bool mirror = random.uniform() < augmentation.flip_probability;
  fast_resize(crop, {square, all_of(square), preprocessing_.interpolation, mirror}, pixels,
              square.width * kImageChannels, scratch_);
}

ImageView Transform::read_random_crop(const std::filesystem::path& file,
                                      const Augmentation& augmentation, Random& random) {
  const std::optional<ImageHeader> known = cache_ != nullptr ? cache_->header(file) : std::nullopt;
  const ImageHeader header = known ? *known : reader_.open(file);
  const CropBox crop = random_crop(header.extent, augmentation, random);
  const int reduction = header.reducible ? reduction_for(crop, preprocessing_.image_size) : 1;
  const CropBox window = reduced_window(crop, reduction);
  if (cache_ == nullptr) return reader_.decode(window, reduction);

  if (const std::optional<ImageView> cached = cache_->find(file, reduction)) {
    return cached->part(window);
  }
  if (known && reader_.open(file).extent != header.extent) {
    throw InputError("{}: this file changed during the run. Run again to resume", file.string());
  }
  const ImageSize extent = header.reduced(reduction);
  if (!cache_->has_room(file, extent)) return reader_.decode(window, reduction);
  const ImageView whole = reader_.decode(all_of(extent), reduction);
  cache_->add(file, header, reduction, whole);
  return whole.part(window);
}

void Transform::resize_and_crop_centre(const ImageView& image, uint8_t* pixels) {
  const int64_t size = preprocessing_.image_size;
  const ImageSize scaled = scale_short_side(image.extent, preprocessing_.resize_size);
  const CropBox crop = centre_crop(scaled, size);
  const CropBox visible = {.left = std::max<int64_t>(crop.left, 0),
                           .top = std::max<int64_t>(crop.top, 0),
                           .width = std::min(size, scaled.width),
                           .height = std::min(size, scaled.height)};
  // What juts out of the image is black.
  if (visible != crop) std::memset(pixels, 0, size * size * kImageChannels);
  const int64_t first_pixel = (visible.top - crop.top) * size + (visible.left - crop.left);
  fast_resize(image, {scaled, visible, preprocessing_.interpolation},
              pixels + first_pixel * kImageChannels, size * kImageChannels, scratch_);
}

}  // namespace qat
