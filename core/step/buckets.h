#pragma once

#include <cstdint>
#include <vector>

#include "core/state/model.h"

namespace qat {

// A run of layers whose gradients are contiguous, and go to the other ranks in one collective.
struct Bucket {
  int first_layer = 0;
  int64_t begin = 0;
  int64_t end = 0;
};

// In the order that backward finishes them. The last one also holds all gammas, betas and plain
// parameters.
std::vector<Bucket> plan_buckets(const Model& model);

}  // namespace qat
