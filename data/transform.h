#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "core/base/random.h"
#include "data/image.h"
#include "data/preprocessing.h"

namespace qat {

// Turns image files into the model's input. It keeps its scratch memory, so a thread needs its own.
class Transform {
 public:
  // With an augmentation: RandomResizedCrop, RandomHorizontalFlip. Without: Resize, CenterCrop.
  Transform(const Preprocessing& preprocessing, const std::optional<Augmentation>& augmentation)
      : preprocessing_(preprocessing), augmentation_(augmentation) {}

  // Writes image_size rows of image_size RGB pixels. Throws InputError if the file is no image.
  void apply(const std::filesystem::path& file, Random random, uint8_t* pixels);

 private:
  void augment(const Augmentation& augmentation, Random random, uint8_t* pixels);
  void resize_and_crop_centre(uint8_t* pixels);

  Preprocessing preprocessing_;
  std::optional<Augmentation> augmentation_;
  Image decoded_;
  Image resized_;
};

}  // namespace qat
