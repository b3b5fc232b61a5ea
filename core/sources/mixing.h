#pragma once

#include <memory>

#include "core/step/batch_source.h"

namespace qat {

struct MixingOptions {
  // Of the Beta distribution that gives the shares. 0: off. With both, each step takes one.
  double mixup_alpha = 0;
  double cutmix_alpha = 0;
  int64_t seed = 0;
  int world_size = 1;
};

// Adds torchvision's MixUp and CutMix to `source`, on the device of its batches, which must all
// have one shape. Images 0 and 1 mix with each other, then 2 and 3, and an odd last one takes from
// the one before it. All ranks draw the same for a step, so their number changes nothing while each
// has an even batch. A sweep that is no training epoch is left as it is.
std::unique_ptr<BatchSource> with_mixing(std::unique_ptr<BatchSource> source,
                                         const MixingOptions& options);

}  // namespace qat
