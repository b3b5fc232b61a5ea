#include "data/index/devkit.h"

#include <libdeflate.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "core/base/error.h"
#include "core/base/files.h"

namespace qat {
namespace {

// A level 5 MAT-file is a header and then tagged elements, some of which hold further elements.
constexpr size_t kHeaderBytes = 128;
constexpr size_t kTagBytes = 8;
constexpr uint32_t kMatrix = 14;
constexpr uint32_t kCompressed = 15;

constexpr int kMaxDepth = 8;
// The real file unpacks to about 1 MB.
constexpr size_t kMaxUnpackedBytes = size_t{16} << 20U;

// Empty if `packed` is damaged or too large.
std::string unpack(std::string_view packed) {
  std::string bytes(kMaxUnpackedBytes, '\0');
  const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> decompressor(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!decompressor) throw std::bad_alloc();
  size_t size = 0;
  const libdeflate_result result = libdeflate_zlib_decompress(
      decompressor.get(), packed.data(), packed.size(), bytes.data(), bytes.size(), &size);
  bytes.resize(result == LIBDEFLATE_SUCCESS ? size : 0);
  return bytes;
}

void collect_ids(std::string_view elements, int depth, ClassNames& ids) {
  while (elements.size() >= kTagBytes && depth < kMaxDepth) {
    uint32_t type = 0;
    uint32_t size = 0;
    std::memcpy(&type, elements.data(), sizeof type);
    std::memcpy(&size, elements.data() + sizeof type, sizeof size);
    elements.remove_prefix(kTagBytes);
    // An element of up to four bytes lies within its tag.
    if (type > UINT16_MAX) continue;
    const std::string_view content = elements.substr(0, size);
    if (type == kCompressed) {
      if (depth == 0) collect_ids(unpack(content), depth + 1, ids);
    } else if (type == kMatrix) {
      collect_ids(content, depth + 1, ids);
    } else {
      // Text has one byte a character, or two.
      std::string text(content);
      std::erase(text, '\0');
      if (is_wordnet_id(text)) ids.push_back(text);
    }
    const size_t padding = type == kCompressed ? 0 : -content.size() % kTagBytes;
    elements.remove_prefix(std::min(content.size() + padding, elements.size()));
  }
}

}  // namespace

ClassNames read_devkit_classes(const std::filesystem::path& meta_file) {
  const std::string bytes = read_file(meta_file);
  ClassNames ids;
  collect_ids(std::string_view(bytes).substr(std::min(kHeaderBytes, bytes.size())), 0, ids);
  if (ids.empty()) {
    throw InputError("{}: this file has no WordNet IDs. Unpack ImageNet's development kit again",
                     meta_file.string());
  }
  return ids;
}

}  // namespace qat
