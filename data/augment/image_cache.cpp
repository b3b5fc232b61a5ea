#include "data/augment/image_cache.h"

#include <utility>

namespace qat {
namespace {

// The containers' nodes and the allocator's headers, which count for tiny images.
constexpr int64_t kOverheadBytes = 320;

int64_t cost_of(const std::string& path, ImageSize extent) {
  return extent.width * extent.height * kImageChannels + std::ssize(path) + kOverheadBytes;
}

}  // namespace

std::optional<ImageHeader> ImageCache::header(const std::string& path) const {
  const std::scoped_lock lock(mutex_);
  const auto entry = entries_.find(path);
  if (entry == entries_.end()) return std::nullopt;
  return entry->second.header;
}

std::optional<ImageView> ImageCache::find(const std::string& path, int reduction) const {
  const std::scoped_lock lock(mutex_);
  const auto entry = entries_.find(path);
  if (entry == entries_.end() || !entry->second.by_reduction.contains(reduction)) {
    return std::nullopt;
  }
  return entry->second.by_reduction.at(reduction).view();
}

bool ImageCache::has_room(const std::string& path, ImageSize extent) const {
  const std::scoped_lock lock(mutex_);
  return cost_of(path, extent) <= free_bytes_;
}

void ImageCache::add(const std::string& path, const ImageHeader& header, int reduction,
                     const ImageView& pixels) {
  Image copy(pixels);
  const int64_t cost = cost_of(path, pixels.extent);
  const std::scoped_lock lock(mutex_);
  if (cost > free_bytes_) return;
  Entry& entry = entries_.try_emplace(path, Entry{header}).first->second;
  if (entry.by_reduction.try_emplace(reduction, std::move(copy)).second) free_bytes_ -= cost;
}

}  // namespace qat
