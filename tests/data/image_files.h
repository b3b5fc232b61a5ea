#pragma once

#include <fmt/format.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/random.h"
#include "data/image.h"
#include "data/index/image_folder.h"

namespace qat::testing {

inline void write_bytes(const std::filesystem::path& path, std::string_view bytes = "") {
  std::filesystem::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << bytes;
}

using Names = std::vector<std::string>;

inline void touch(const std::filesystem::path& root, const Names& files) {
  for (const std::string& file : files) write_bytes(root / file);
}

// "LABEL RELATIVE_PATH" for each image.
inline Names entries(const ImageFolder& images, const std::filesystem::path& root) {
  Names lines;
  for (int64_t index = 0; index < images.size(); ++index) {
    lines.push_back(fmt::format("{} {}", images.label(index),
                                images.path(index).lexically_relative(root).string()));
  }
  return lines;
}

inline std::vector<uint8_t> bytes_of(const Image& image) {
  return {image.row(0), image.row(image.extent().height)};
}

// As PPM, which is lossless and owes nothing to the code under test.
inline void write_image(const std::filesystem::path& path, const Image& image) {
  std::string file = fmt::format("P6\n{} {}\n255\n", image.extent().width, image.extent().height);
  write_bytes(path, file.append(image.row(0), image.row(image.extent().height)));
}

// `value` is called with x, y and the channel.
template <class Function>
Image make_image(ImageSize extent, Function value) {
  Image image(extent);
  for (int64_t y = 0; y < extent.height; ++y) {
    for (int64_t at = 0; at < image.row_bytes(); ++at) {
      image.row(y)[at] = static_cast<uint8_t>(value(at / kImageChannels, y, at % kImageChannels));
    }
  }
  return image;
}

inline Image noise_image(ImageSize extent, Random& random) {
  return make_image(extent, [&](auto...) { return random.below(256); });
}

}  // namespace qat::testing
