#include "data/loader/copies.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <future>
#include <ranges>
#include <unordered_map>

#include "core/base/error.h"
#include "core/base/random.h"
#include "data/augment/crop_geometry.h"
#include "data/augment/fast_resize.h"
#include "data/codecs/decode.h"
#include "data/loader/full_scale.h"

namespace qat {
namespace {

constexpr int64_t kSide = 8;
constexpr int64_t kBytes = kSide * kSide * kImageChannels;
// A JPEG is decoded at no less than twice this size.
constexpr int64_t kDecodedSide = 64;
// In levels of 255. Saving or resizing a picture moves its thumbnail by less.
constexpr int kMostMeanDifference = 2;
constexpr int kMostDifference = 10;
// Of a grid over the mean brightness of each quarter, in which an image looks for its original.
constexpr int kCellLevels = 8;
constexpr size_t kMostComparedInCell = 1024;
// More look-alikes than this, and than half of their class, are different pictures of one thing.
constexpr int64_t kFewestAlikeByNature = 5;

struct Signature {
  size_t hash = 0;  // Of the pixels. 0 for a bad image.
  bool has_thumbnail = false;
  std::array<uint8_t, kBytes> thumbnail = {};
};

Signature signature_of(const ImageFile& file, ImageReader& reader, Image& scratch) try {
  const ImageHeader header = reader.open(file);
  // Its pixels may be all but black here.
  if (is_dim(header)) return {std::hash<std::string>()(file.bytes())};
  const int reduction =
      header.reducible ? reduction_for(all_of(header.extent), square(kDecodedSide)) : 1;
  const ImageView image = reader.decode(all_of(header.reduced(reduction)), reduction);
  Signature signature = {hash_of(image), true};
  fast_resize(image, {{kSide, kSide}, all_of({kSide, kSide})}, signature.thumbnail.data(),
              kSide * kImageChannels, scratch);
  return signature;
} catch (const InputError&) {
  return {};  // The loader says what is wrong with it.
}

bool look_alike(const Signature& first, const Signature& second) {
  int total = 0;
  int most = 0;
  for (int64_t i = 0; i < kBytes; ++i) {
    const int difference = std::abs(first.thumbnail[i] - second.thumbnail[i]);
    total += difference;
    most = std::max(most, difference);
  }
  return total <= kMostMeanDifference * kBytes && most <= kMostDifference;
}

// The image's own cell, and then those in which a look-alike may lie.
std::vector<uint64_t> cells_near(const Signature& signature) {
  std::array<int, 4> sums = {};
  for (int64_t i = 0; i < kBytes; ++i) {
    sums.at(i / (kBytes / 2) * 2 + i / (kSide * kImageChannels / 2) % 2) += signature.thumbnail[i];
  }
  std::vector<uint64_t> cells = {0};
  for (const int sum : sums) {
    const auto level = static_cast<int>(sum / (kBytes / 4)) + kCellLevels;
    const int own = level / kCellLevels;
    const int other = level % kCellLevels < kCellLevels / 2 ? own - 1 : own + 1;
    const size_t count = cells.size();
    for (size_t i = 0; i < count; ++i) {
      cells.push_back(derive_key(cells[i], other));
      cells[i] = derive_key(cells[i], own);
    }
  }
  return cells;
}

class LookAlikes {
 public:
  explicit LookAlikes(const std::vector<Signature>& signatures) : signatures_(signatures) {}

  // An earlier image that it looks like, or else itself, which later ones are then compared with.
  int64_t original_of(int64_t index) {
    const Signature& own = signatures_[index];
    if (!own.has_thumbnail) return index;
    const std::vector<uint64_t> near = cells_near(own);
    for (const uint64_t key : near) {
      const auto cell = cells_.find(key);
      if (cell == cells_.end()) continue;
      for (const int64_t other :
           cell->second | std::views::reverse | std::views::take(kMostComparedInCell)) {
        if (look_alike(own, signatures_[other])) return other;
      }
    }
    cells_[near.front()].push_back(index);
    return index;
  }

 private:
  const std::vector<Signature>& signatures_;
  std::unordered_map<uint64_t, std::vector<int64_t>> cells_;
};

}  // namespace

std::vector<int64_t> find_originals(const ImageFolder& images, const Preprocessing& preprocessing,
                                    int threads, const std::function<void()>& on_progress) {
  std::vector<Signature> signatures(images.size());
  std::atomic<int64_t> next = 0;
  std::vector<std::future<void>> workers(threads);
  for (std::future<void>& worker : workers) {
    worker = std::async(std::launch::async, [&] {
      ImageReader reader(preprocessing);
      Image scratch;
      for (int64_t index = next++; index < images.size(); index = next++) {
        signatures[index] = signature_of(images.file(index), reader, scratch);
        on_progress();
      }
    });
  }
  for (std::future<void>& worker : workers) worker.get();

  std::unordered_map<size_t, int64_t> by_pixels;
  LookAlikes look_alikes(signatures);
  std::vector<int64_t> same(images.size());
  std::vector<int64_t> alike(images.size());
  std::vector<int64_t> distinct(images.size());
  for (int64_t index = 0; index < images.size(); ++index) {
    const size_t hash = signatures[index].hash;
    same[index] = hash == 0 ? index : by_pixels.emplace(hash, index).first->second;
    alike[index] = same[index] == index ? look_alikes.original_of(index) : alike[same[index]];
    if (same[index] == index) ++distinct[alike[index]];
    on_progress();
  }
  const std::vector<int64_t> counts = images.images_per_class();
  for (int64_t index = 0; index < images.size(); ++index) {
    const int64_t count = distinct[alike[index]];
    if (count >= kFewestAlikeByNature && 2 * count > counts[images.label(index)]) {
      alike[index] = same[index];
    }
  }
  return alike;
}

}  // namespace qat
