#include "data/augment/transform.h"

#include <algorithm>

#include "core/base/error.h"
#include "data/augment/crop_geometry.h"
#include "data/augment/fast_resize.h"

namespace qat {

ImageHeader Transform::apply(const ImageFile& file, Random random, uint8_t* pixels,
                             const Handover* handover) {
  if (!augmentation_) {
    const ImageHeader header = reader_.open(file);
    resize_and_crop_centre(reader_.decode(all_of(header.extent)), pixels);
    return header;
  }
  const Augmentation& augmentation = *augmentation_;
  std::optional<ImageHeader> known = cache_ != nullptr ? cache_->header(file.path) : std::nullopt;
  // Only a JPEG is reducible. Its cached pixels are not the other decoder's.
  if (handover != nullptr && known && known->reducible) known.reset();
  const ImageHeader header = known ? *known : reader_.open(file);
  const ImageSize size = preprocessing_.image_size;
  // A crop of this shape is stretched just as validation stretches the image.
  const ImageSize shape = preprocessing_.crop_mode == CropMode::kSquash ? header.extent : size;
  const CropBox box = random_crop(header.extent, augmentation, random, shape);
  const bool mirror = random.uniform() < augmentation.flip_probability;
  const Edits edits = edits_allowed_ ? draw_edits(augmentation, preprocessing_, random) : Edits();
  if (handover != nullptr && !known &&
      handover->offer(reader_, header.extent, box, preprocessing_)) {
    handover->crop.mirror = mirror;
    handover->crop.edits = edits;
    return header;
  }
  const ImageView crop = read_crop(file, header, !known, box);
  fast_resize(crop, {size, all_of(size), preprocessing_.interpolation, mirror}, pixels,
              size.width * kImageChannels, scratch_);
  editor_.apply(edits, pixels, size);
  return header;
}

ImageView Transform::read_crop(const ImageFile& file, const ImageHeader& header, bool is_open,
                               const CropBox& crop) {
  const int reduction = header.reducible ? reduction_for(crop, preprocessing_.image_size) : 1;
  const CropBox window = reduced_window(crop, reduction);
  if (cache_ == nullptr) return reader_.decode(window, reduction);

  if (const std::optional<ImageView> cached = cache_->find(file.path, reduction)) {
    return cached->part(window);
  }
  if (!is_open && reader_.open(file).extent != header.extent) {
    throw InputError("{}: this file changed during the run. Run again to resume",
                     file.path.string());
  }
  const ImageSize extent = header.reduced(reduction);
  if (!cache_->has_room(file.path, extent)) return reader_.decode(window, reduction);
  const ImageView whole = reader_.decode(all_of(extent), reduction);
  cache_->add(file.path, header, reduction, whole);
  return whole.part(window);
}

void Transform::resize_and_crop_centre(const ImageView& image, uint8_t* pixels) {
  const ImageSize size = preprocessing_.image_size;
  const ImageSize scaled =
      scale_to_fit(image.extent, preprocessing_.resize_size, preprocessing_.crop_mode);
  const CropBox crop = centre_crop(scaled, size);
  const CropBox visible = {.left = std::max<int64_t>(crop.left, 0),
                           .top = std::max<int64_t>(crop.top, 0),
                           .width = std::min(size.width, scaled.width),
                           .height = std::min(size.height, scaled.height)};
  if (visible != crop) {
    // What juts out of the image is black, as in torchvision, or timm's border.
    std::array<uint8_t, kImageChannels> colour = {};
    if (preprocessing_.crop_mode == CropMode::kBorder) colour = preprocessing_.mean_as_rgb();
    for (int64_t at = 0; at < size.area(); ++at) {
      std::ranges::copy(colour, pixels + at * kImageChannels);
    }
  }
  const int64_t first_pixel = (visible.top - crop.top) * size.width + (visible.left - crop.left);
  fast_resize(image, {scaled, visible, preprocessing_.interpolation},
              pixels + first_pixel * kImageChannels, size.width * kImageChannels, scratch_);
}

}  // namespace qat
