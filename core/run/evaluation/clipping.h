#pragma once

#include "core/kernels/kernels.h"
#include "core/log/metrics.h"
#include "core/state/model.h"
#include "data/index/image_folder.h"
#include "data/preprocessing.h"

namespace qat {

// Measures what a model's quantizers cut off, on the same few images each time.
class ClippingProbe {
 public:
  // Both must outlive it.
  ClippingProbe(const ImageFolder& images, const Preprocessing& preprocessing)
      : images_(images), preprocessing_(preprocessing) {}

  [[nodiscard]] std::vector<QuantizerFigures> measure(const Model& model, Kernels& kernels);

 private:
  const ImageFolder& images_;
  const Preprocessing& preprocessing_;
  at::Tensor pixels_;
};

}  // namespace qat
