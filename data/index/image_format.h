#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace qat {

// TIFF is not among these, since cameras' raw files start as it does.
enum class ImageFormat : uint8_t { kUnknown, kJpeg, kPng, kWebp, kGif, kBmp, kHeif };

inline constexpr size_t kSignatureBytes = 12;

// By a file's first bytes.
inline ImageFormat format_of(std::string_view bytes) {
  using namespace std::string_view_literals;
  if (bytes.size() < kSignatureBytes) return ImageFormat::kUnknown;
  if (bytes.starts_with("\xff\xd8\xff")) return ImageFormat::kJpeg;
  if (bytes.starts_with("\x89PNG\r\n\x1a\n")) return ImageFormat::kPng;
  if (bytes.starts_with("RIFF") && bytes.substr(8, 4) == "WEBP") return ImageFormat::kWebp;
  if (bytes.starts_with("GIF87a") || bytes.starts_with("GIF89a")) return ImageFormat::kGif;
  if (bytes.starts_with("BM") && bytes.substr(6, 4) == "\0\0\0\0"sv) return ImageFormat::kBmp;
  constexpr auto kHeifBrands =
      std::to_array<std::string_view>({"ftypheic", "ftypheix", "ftypheim", "ftypheis", "ftyphevc",
                                       "ftyphevx", "ftypmif1", "ftypmsf1", "ftypavif", "ftypavis"});
  if (std::ranges::count(kHeifBrands, bytes.substr(4, 8)) != 0) return ImageFormat::kHeif;
  return ImageFormat::kUnknown;
}

inline bool is_tiff(std::string_view bytes) {
  using namespace std::string_view_literals;
  constexpr std::array kStarts = {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv};
  return std::ranges::count(kStarts, bytes.substr(0, 4)) != 0;
}

}  // namespace qat
