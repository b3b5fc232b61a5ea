#pragma once

#include <cstdint>
#include <vector>

namespace qat {

inline constexpr int64_t kImageChannels = 3;

struct ImageSize {
  int64_t width = 0;
  int64_t height = 0;

  bool operator==(const ImageSize&) const = default;
};

struct CropBox {
  int64_t left = 0;
  int64_t top = 0;
  int64_t width = 0;
  int64_t height = 0;

  bool operator==(const CropBox&) const = default;
};

// Rows of RGB pixels with no gaps. Its memory is reused when its extent changes.
class Image {
 public:
  Image() = default;
  explicit Image(ImageSize extent) { reset(extent); }

  // Leaves the pixels' values unspecified.
  void reset(ImageSize extent);

  // Keeps only `window`, which must lie inside the image.
  void crop(const CropBox& window);

  [[nodiscard]] ImageSize extent() const { return extent_; }
  [[nodiscard]] int64_t row_bytes() const { return extent_.width * kImageChannels; }
  [[nodiscard]] uint8_t* row(int64_t y) { return bytes_.data() + y * row_bytes(); }
  [[nodiscard]] const uint8_t* row(int64_t y) const { return bytes_.data() + y * row_bytes(); }

 private:
  ImageSize extent_;
  std::vector<uint8_t> bytes_;
};

}  // namespace qat
