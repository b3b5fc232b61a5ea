// Shows the Python tests the pixels that validation gives to a model.
//
//   qat-dump-pixels IMAGE_SIZE RESIZE_SIZE bilinear|bicubic IMAGE...
//   qat-dump-pixels stored|upright IMAGE...
//
// Beside each IMAGE it writes IMAGE.rgb: IMAGE_SIZE rows of IMAGE_SIZE RGB pixels, or in the second
// form all of the image's.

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

void dump_whole(std::span<const std::string> images, bool exif_rotation) {
  ImageReader reader(exif_rotation);
  for (const std::string& path : images) {
    const Image image(reader.read(path));
    write_file_atomically(path + ".rgb",
                          std::string(image.row(0), image.row(image.extent().height)));
  }
}

void dump(const std::vector<std::string>& argv) {
  if (argv.size() > 2 && (argv[1] == "stored" || argv[1] == "upright")) {
    dump_whole(std::span(argv).subspan(2), argv[1] == "upright");
    return;
  }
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
