#include "core/step/buckets.h"

#include <algorithm>

namespace qat {
namespace {

constexpr int64_t kMinBucketFloats = (1 << 20) / 4;
constexpr int64_t kFullBucketFloats = (25 << 20) / 4;

}  // namespace

// Most weights are in the late layers and most of the time goes to the early ones. So buckets
// shrink towards the input: the last, whose exchange nothing hides, is then the smallest.
std::vector<Bucket> plan_buckets(const Model& model) {
  std::vector<Bucket> buckets;
  int64_t end = model.parameters().numel();
  for (NodeId id = model.graph().output(); id > 0; --id) {
    const Slot& slot = model.slot(id);
    const int64_t begin = slot.first_weight;
    if (slot.layer > 0 &&
        end - begin >= std::clamp(3 * begin, kMinBucketFloats, kFullBucketFloats)) {
      buckets.push_back({slot.layer, begin, end});
      end = begin;
    }
  }
  buckets.push_back({0, 0, end});
  return buckets;
}

}  // namespace qat
