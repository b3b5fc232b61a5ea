// What a checkpoint keeps of each image, to tell later which are gone and which were replaced.
#pragma once

#include <string>

#include "core/dist/group.h"
#include "core/state/named_tensors.h"
#include "data/index/image_folder.h"

namespace qat {

// A collective, in which each rank reads a share. A stamp covers an image's name, class and size,
// and pieces of its content; in a large split, only some images are read. No stamp depends on
// where the split is or when it was copied. The tensors' names hold `split`, and `earlier` may have
// the ones that the result will be compared with.
NamedTensors stamp_images(const ImageFolder& images, const std::string& split,
                          const NamedTensors& earlier, int threads, Group& group);

struct ImageChanges {
  int64_t added = 0;
  int64_t removed = 0;
  int64_t replaced = 0;
};

bool has_stamps(const NamedTensors& tensors, const std::string& split);
ImageChanges compare_stamps(const NamedTensors& before, const NamedTensors& now,
                            const std::string& split);

}  // namespace qat
