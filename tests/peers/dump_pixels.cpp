// Shows the Python tests the pixels that validation gives to a model.
//
//   qat-dump-pixels IMAGE_SIZE RESIZE_SIZE bilinear|bicubic IMAGE...
//
// Beside each IMAGE it writes IMAGE.rgb: IMAGE_SIZE rows of IMAGE_SIZE RGB pixels.

#include <cstdint>
#include <cstdio>
#include <exception>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/base/error.h"
#include "core/base/files.h"
#include "data/transform.h"

namespace qat {
namespace {

constexpr size_t kFirstImage = 4;

void dump(const std::vector<std::string>& argv) {
  if (argv.size() <= kFirstImage) {
    throw InputError("usage: qat-dump-pixels IMAGE_SIZE RESIZE_SIZE bilinear|bicubic IMAGE...");
  }
  const Preprocessing steps = {
      .image_size = std::stoi(argv[1]),
      .resize_size = std::stoi(argv[2]),
      .interpolation = argv[3] == "bicubic" ? Interpolation::kBicubic : Interpolation::kBilinear};
  Transform transform(steps, std::nullopt);
  std::vector<uint8_t> pixels(steps.image_size * steps.image_size * kImageChannels);
  for (const std::string& image : std::span(argv).subspan(kFirstImage)) {
    transform.apply(image, Random(0), pixels.data());
    write_file_atomically(image + ".rgb", std::string(pixels.begin(), pixels.end()));
  }
}

}  // namespace
}  // namespace qat

int main(int argc, char** argv) {
  try {
    qat::dump({argv, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return qat::kExitFailure;
  }
}
