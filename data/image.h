#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace qat {

inline constexpr int64_t kImageChannels = 3;

struct ImageSize {
  int64_t width = 0;
  int64_t height = 0;

  [[nodiscard]] int64_t area() const { return width * height; }
  [[nodiscard]] bool is_square() const { return width == height; }
  bool operator==(const ImageSize&) const = default;
};

constexpr ImageSize square(int64_t side) { return {side, side}; }

struct CropBox {
  int64_t left = 0;
  int64_t top = 0;
  int64_t width = 0;
  int64_t height = 0;

  bool operator==(const CropBox&) const = default;
};

// A part of an Image.
struct ImageView {
  const uint8_t* pixels = nullptr;
  ImageSize extent;
  int64_t stride = 0;  // In bytes.

  [[nodiscard]] const uint8_t* row(int64_t y) const { return pixels + y * stride; }
  [[nodiscard]] ImageView part(const CropBox& window) const {
    return {row(window.top) + window.left * kImageChannels, {window.width, window.height}, stride};
  }
};

// Rows of RGB pixels with no gaps. Its memory is reused when its extent changes.
class Image {
 public:
  // Vector instructions may touch this many bytes after the last pixel.
  static constexpr int64_t kSlackBytes = 16;

  Image() = default;
  explicit Image(ImageSize extent) { reset(extent); }
  explicit Image(const ImageView& view);

  // Leaves the pixels' values unspecified.
  void reset(ImageSize extent);

  [[nodiscard]] ImageSize extent() const { return extent_; }
  [[nodiscard]] int64_t row_bytes() const { return extent_.width * kImageChannels; }
  [[nodiscard]] uint8_t* row(int64_t y) { return bytes_.data() + y * row_bytes(); }
  [[nodiscard]] const uint8_t* row(int64_t y) const { return bytes_.data() + y * row_bytes(); }
  [[nodiscard]] ImageView view() const { return {row(0), extent_, row_bytes()}; }

 private:
  ImageSize extent_;
  std::vector<uint8_t> bytes_;
};

inline CropBox all_of(ImageSize extent) { return {0, 0, extent.width, extent.height}; }

// Of the extent and the pixels. It may differ between builds.
size_t hash_of(const ImageView& image);

}  // namespace qat
