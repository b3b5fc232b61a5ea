#pragma once

#include <cstdint>
#include <optional>

#include "core/base/random.h"
#include "data/augment/apply_edits.h"
#include "data/augment/handover.h"
#include "data/augment/image_cache.h"
#include "data/codecs/decode.h"
#include "data/preprocessing.h"

namespace qat {

// Turns image files into the model's input. It keeps its scratch memory, so a thread needs its own.
class Transform {
 public:
  // With an augmentation: a random crop, a flip and the edits. Without: Resize, CenterCrop.
  // Only the former uses `cache`, which may be null, and changes no pixel.
  Transform(const Preprocessing& preprocessing, const std::optional<Augmentation>& augmentation,
            ImageCache* cache = nullptr)
      : preprocessing_(preprocessing),
        augmentation_(augmentation),
        cache_(cache),
        reader_(preprocessing) {}

  // Writes RGB pixels, as many as image_size has. Throws InputError if the file is bad.
  // With an augmentation, an image that a `handover` takes is left to that, and none are written.
  ImageHeader apply(const ImageFile& file, Random random, uint8_t* pixels,
                    const Handover* handover = nullptr);

  // Without them, an augmentation ends after the same crop and flip.
  void allow_edits(bool allowed) { edits_allowed_ = allowed; }

 private:
  ImageView read_crop(const ImageFile& file, const ImageHeader& header, bool is_open,
                      const CropBox& crop);
  void resize_and_crop_centre(const ImageView& image, uint8_t* pixels);

  Preprocessing preprocessing_;
  std::optional<Augmentation> augmentation_;
  ImageCache* cache_;
  ImageReader reader_;
  Image scratch_;
  Editor editor_;
  bool edits_allowed_ = true;
};

}  // namespace qat
