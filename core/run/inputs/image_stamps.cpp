#include "core/run/inputs/image_stamps.h"

#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/tensor.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <future>
#include <span>

#include "core/base/digest.h"
#include "core/launch/activity.h"

namespace qat {
namespace {

// So that a split costs at most 1 GB of reading. The size alone tells compressed images apart.
constexpr int64_t kMostImagesRead = 16384;
constexpr uintmax_t kPieces = 4;
constexpr uintmax_t kPieceBytes = 16384;
// A stamp's upper half is of the name and class, and its lower half of the content.
constexpr int kHalfBits = 31;

std::string stamps_name(const std::string& split) { return "images." + split; }
std::string stride_name(const std::string& split) { return "images." + split + "_read_one_in"; }

int64_t half_of(const Digest& digest) {
  return static_cast<int64_t>(std::stoull(digest.hex(), nullptr, 16) >> (64 - kHalfBits));
}

// Evenly spread, and so all of a small file.
void add_pieces(const ImageFile& image, uintmax_t size, Digest& digest) {
  std::ifstream file(image.holder(), std::ios::binary);
  std::array<char, kPieceBytes> piece = {};
  for (uintmax_t index = 0; index < kPieces && index * kPieceBytes < size; ++index) {
    const uintmax_t start = index * std::max(kPieceBytes, size / kPieces);
    file.seekg(image.offset + static_cast<std::streamoff>(start));
    file.read(piece.data(), static_cast<std::streamsize>(std::min(kPieceBytes, size - start)));
    digest.add(piece.data(), file.gcount());
  }
}

// An unreadable file gets a stamp like any other. The loader says what is wrong with it.
int64_t stamp_of(const ImageFolder& images, int64_t index, int64_t read_one_in) {
  const int64_t label = images.label(index);
  const int64_t name = half_of(Digest().add(images.relative_path(index)).add(&label, sizeof label));
  const ImageFile file = images.file(index);
  const int64_t size = file.byte_count();
  Digest content;
  content.add(&size, sizeof size);
  if (size > 0 && name % read_one_in == 0) add_pieces(file, size, content);
  return name << kHalfBits | half_of(content);
}

// Both are sorted, and may hold a value twice.
int64_t count_shared(const at::Tensor& first, const at::Tensor& second, int dropped_bits) {
  const auto values = [&](const at::Tensor& stamps) {
    return std::span(stamps.const_data_ptr<int64_t>(), stamps.numel());
  };
  const auto upper = [&](int64_t stamp) { return stamp >> dropped_bits; };
  std::vector<int64_t> shared;
  std::ranges::set_intersection(values(first), values(second), std::back_inserter(shared), {},
                                upper, upper);
  return std::ssize(shared);
}

}  // namespace

NamedTensors stamp_images(const ImageFolder& images, const std::string& split,
                          const NamedTensors& earlier, int threads, Group& group) {
  const int64_t read_one_in = has_stamps(earlier, split)
                                  ? earlier.at(stride_name(split)).item<int64_t>()
                                  : (images.size() + kMostImagesRead - 1) / kMostImagesRead;
  const int64_t first = images.size() * group.rank() / group.size();
  std::vector<int64_t> own(images.size() * (group.rank() + 1) / group.size() - first);
  const auto stamp_share = [&](int thread) {
    for (int64_t i = thread; i < std::ssize(own); i += threads) {
      report_activity("looking at the image files");
      own[i] = stamp_of(images, first + i, read_one_in);
    }
  };
  std::vector<std::future<void>> shares;
  shares.reserve(threads);
  for (int thread = 0; thread < threads; ++thread) {
    shares.push_back(std::async(std::launch::async, stamp_share, thread));
  }
  for (std::future<void>& share : shares) share.get();

  std::vector<int64_t> stamps = all_gather_values<int64_t>(group, own);
  std::ranges::sort(stamps);
  return {{stamps_name(split), at::tensor(stamps)},
          {stride_name(split), at::scalar_tensor(read_one_in, at::kLong)}};
}

bool has_stamps(const NamedTensors& tensors, const std::string& split) {
  return tensors.contains(stamps_name(split));
}

ImageChanges compare_stamps(const NamedTensors& before, const NamedTensors& now,
                            const std::string& split) {
  const at::Tensor& first = before.at(stamps_name(split));
  const at::Tensor& second = now.at(stamps_name(split));
  const int64_t kept = count_shared(first, second, kHalfBits);
  return {.added = second.numel() - kept,
          .removed = first.numel() - kept,
          .replaced = kept - count_shared(first, second, 0)};
}

}  // namespace qat
