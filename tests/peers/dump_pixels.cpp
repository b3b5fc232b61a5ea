// Shows the Python tests the pixels that validation gives to a model.
//
//   qat-dump-pixels [--full-scale=N] [--squash|--border] IMAGE_SIZE RESIZE_SIZE FILTER IMAGE...
//   qat-dump-pixels [--full-scale=N] stored|upright IMAGE...
//
// FILTER is bilinear or bicubic. Beside each IMAGE it writes IMAGE.rgb: IMAGE_SIZE rows of
// IMAGE_SIZE RGB pixels, or in the second form all of the image's.

#include <cstdint>
#include <cstdio>
#include <exception>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/base/error.h"
#include "core/base/files.h"
#include "data/augment/transform.h"

namespace qat {
namespace {

constexpr size_t kFirstImage = 4;

void dump_whole(std::span<const std::string> images, const Preprocessing& steps) {
  ImageReader reader(steps);
  for (const std::string& path : images) {
    const Image image(reader.read({path}));
    write_file_atomically(path + ".rgb",
                          std::string(image.row(0), image.row(image.extent().height)));
  }
}

Preprocessing take_options(std::vector<std::string>& argv) {
  Preprocessing steps;
  for (; argv.size() > 1 && argv[1].starts_with("--"); argv.erase(argv.begin() + 1)) {
    const std::string& option = argv[1];
    if (option == "--squash") steps.crop_mode = CropMode::kSquash;
    if (option == "--border") steps.crop_mode = CropMode::kBorder;
    if (option.starts_with("--full-scale=")) {
      steps.full_scale = std::stoi(option.substr(option.find('=') + 1));
    }
  }
  return steps;
}

void dump(std::vector<std::string> argv) {
  Preprocessing steps = take_options(argv);
  if (argv.size() > 2 && (argv[1] == "stored" || argv[1] == "upright")) {
    steps.exif_rotation = argv[1] == "upright";
    dump_whole(std::span(argv).subspan(2), steps);
    return;
  }
  if (argv.size() <= kFirstImage) {
    throw InputError("usage: qat-dump-pixels IMAGE_SIZE RESIZE_SIZE bilinear|bicubic IMAGE...");
  }
  steps.image_size = square(std::stoi(argv[1]));
  steps.resize_size = square(std::stoi(argv[2]));
  if (argv[3] == "bicubic") steps.interpolation = Interpolation::kBicubic;
  Transform transform(steps, std::nullopt);
  std::vector<uint8_t> pixels(steps.image_size.area() * kImageChannels);
  for (const std::string& image : std::span(argv).subspan(kFirstImage)) {
    transform.apply({image}, Random(0), pixels.data());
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
