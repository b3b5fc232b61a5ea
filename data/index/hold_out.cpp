#include "data/index/hold_out.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "core/base/digest.h"
#include "core/base/error.h"
#include "core/base/random.h"

namespace qat {
namespace {

int64_t hash_of(const ImageFolder& images, int64_t index) {
  const std::string digest = Digest().add(images.relative_path(index)).hex();
  return static_cast<int64_t>(scramble(std::stoull(digest, nullptr, 16)));
}

}  // namespace

HeldOut choose_held_out(const ImageFolder& images, const std::vector<int64_t>& originals,
                        double fraction) {
  std::map<int64_t, std::vector<int64_t>> groups;
  for (int64_t index = 0; index < images.size(); ++index) {
    groups[hash_of(images, originals[index])].push_back(index);
  }
  const std::vector<int64_t> counts = images.images_per_class();
  std::vector<int64_t> taken(counts.size());
  HeldOut held;
  for (const auto& [hash, group] : groups) {
    const int64_t label = images.label(group.front());
    const int64_t wanted = std::llround(fraction * static_cast<double>(counts[label]));
    if (taken[label] >= std::max<int64_t>(wanted, 1)) continue;
    for (const int64_t index : group) ++taken[images.label(index)];
    const bool empties_a_class = std::ranges::any_of(group, [&](int64_t index) {
      return taken[images.label(index)] == counts[images.label(index)];
    });
    for (const int64_t index : group) {
      if (empties_a_class) {
        --taken[images.label(index)];
      } else {
        held.push_back(hash_of(images, index));
      }
    }
  }
  std::ranges::sort(held);
  return held;
}

void require_held_out(const HeldOut& held, const std::filesystem::path& split) {
  if (!held.empty()) return;
  throw InputError(
      "{}: no class has two different images, so none can be held out for validation. Add images, "
      "or set data.val",
      split.string());
}

ImageFolder hold_out(ImageFolder& images, const HeldOut& held) {
  std::vector<int64_t> kept;
  std::vector<int64_t> taken;
  for (int64_t index = 0; index < images.size(); ++index) {
    (std::ranges::binary_search(held, hash_of(images, index)) ? taken : kept).push_back(index);
  }
  ImageFolder validation = images.subset(taken);
  images = images.subset(kept);
  return validation;
}

std::vector<int64_t> sample_of_each_class(const ImageFolder& images, int64_t most) {
  std::vector<std::pair<int64_t, int64_t>> order(images.size());
  for (int64_t index = 0; index < images.size(); ++index) {
    order[index] = {hash_of(images, index), index};
  }
  std::ranges::sort(order);
  std::vector<int64_t> taken(images.class_names().size());
  std::vector<int64_t> sample;
  for (const auto& [hash, index] : order) {
    if (taken[images.label(index)]++ < most) sample.push_back(index);
  }
  return sample;
}

}  // namespace qat
