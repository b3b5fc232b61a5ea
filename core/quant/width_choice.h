#pragma once

#include <cstdint>
#include <vector>

#include "core/graph/node.h"

namespace qat {

// One way to choose the widths, and how it did on training images that no pass had seen.
struct WidthOption {
  std::vector<NodeId> narrow;  // The layers whose weights have kPackedBits.
  int64_t bytes = 0;           // Of the deployed file.
  double top1 = 0;
  double divergence = 0;  // Kullback-Leibler, from the float model.
};

// What a budget has led to.
struct WidthChoice {
  std::vector<WidthOption> curve;  // From the largest file down. Empty until it is measured.
  int64_t chosen = 0;
  int64_t images = 0;
  double float_top1 = 0;
};

}  // namespace qat
