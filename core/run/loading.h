#pragma once

#include "core/run/machine.h"
#include "core/run/evaluation/skipped_images.h"
#include "data/loader/loader.h"

namespace qat {

LoaderOptions training_loader_options(const Recipe& recipe, const Machine& machine,
                                      int64_t batch_size);

// Views, which last as long as the batch.
StepInput as_tensors(const Batch& batch, int64_t image_size);

}  // namespace qat
