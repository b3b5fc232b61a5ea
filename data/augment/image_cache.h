#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

#include "data/codecs/decode.h"

namespace qat {

// Whole decoded images, by path and reduction, for any number of threads. Once full it keeps what
// it has: an epoch visits every image once in random order, so no other choice would hit more.
class ImageCache {
 public:
  explicit ImageCache(int64_t budget_bytes) : free_bytes_(budget_bytes) {}

  [[nodiscard]] std::optional<ImageHeader> header(const std::string& path) const;
  // The view lasts as long as the cache.
  [[nodiscard]] std::optional<ImageView> find(const std::string& path, int reduction) const;

  [[nodiscard]] bool has_room(const std::string& path, ImageSize extent) const;
  // Does nothing if another thread has taken the room.
  void add(const std::string& path, const ImageHeader& header, int reduction,
           const ImageView& pixels);

 private:
  struct Entry {
    ImageHeader header;
    std::map<int, Image> by_reduction;
  };

  mutable std::mutex mutex_;
  int64_t free_bytes_;
  std::unordered_map<std::string, Entry> entries_;
};

}  // namespace qat
