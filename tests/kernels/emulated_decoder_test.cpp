// The GPU's decoder, with libjpeg in nvJPEG's place and its kernels emulated, against the CPU's.

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>

#include "core/base/files.h"
#include "core/sources/folder_source.h"
#include "data/index/indexing.h"
#include "tests/data/image_files.h"
#include "tests/data/jpeg_files.h"
#include "tests/support/raw_crops.h"
#include "tests/support/temporary_folder.h"

namespace qat::testing {
namespace {

constexpr int64_t kFiles = 48;
constexpr ImageSize kSize = {.width = 28, .height = 20};

class EmulatedDevice final : public JpegDevice {
 public:
  [[nodiscard]] bool has_engines() const override { return true; }
  [[nodiscard]] bool takes(std::string_view /*jpeg*/, const CropBox& /*window*/) const override {
    return true;
  }

  void decode(std::span<const JpegWindow> windows) override {
    for (const auto& [jpeg, window, pixels] : windows) {
      Image whole;
      decode_jpeg(jpeg, 1, whole);
      std::ranges::copy(bytes_of(Image(whole.view().part(window))), pixels);
      decoded.emplace_back(jpeg);
    }
  }

  void finish(const gpu::CropJob* jobs, int count, ImageSize size, bool edits) override {
    gpu::resize_crops(jobs, count, size, nullptr);
    if (edits) gpu::edit_crops(jobs, count, size, nullptr);
  }

  std::vector<std::string> decoded;
};

std::string with_orientation(std::string jpeg, int64_t orientation) {
  using namespace std::string_literals;
  const std::string exif = "Exif\0\0II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0"s;
  return jpeg.insert(
      2, fmt::format("{}{}{:c}{}", "\xff\xe1\0\x22"s, exif, orientation, std::string(7, '\0')));
}

// Every sixth is progressive, and stays with the CPU.
ImageFolder write_photos(const std::filesystem::path& root) {
  Random random(5);
  for (int64_t i = 0; i < kFiles; ++i) {
    const Image image = make_image({40 + random.below(50), 40 + random.below(50)},
                                   [&](int64_t x, int64_t y, int64_t channel) {
                                     return 110 + 60 * std::sin(static_cast<double>(x + i) / 9) +
                                            40 * std::cos(static_cast<double>(y * channel) / 11);
                                   });
    const std::string jpeg = encode_jpeg(image, {.progressive = i % 6 == 5});
    write_bytes(root / fmt::format("{}/{:02}.jpg", i % 2, i), with_orientation(jpeg, i % 8 + 1));
  }
  return index_split({root});
}

at::Tensor load(const ImageFolder& images, LoaderOptions options, EmulatedDevice& device) {
  options.preprocessing.image_size = kSize;
  options.max_batch_size = images.size();
  FolderSource source(images, {.loader = options, .jpeg_device = &device});
  source.start({});
  return source.next().value_or(StepInput()).images.to(at::kFloat);
}

TEST_CASE("the GPU's resize is Pillow's") {
  EmulatedDevice device;
  CHECK(resizes_as_pillow_does(device, at::kCPU));
}

TEST_CASE("the GPU's crops are the CPU's, and keys alone choose who makes each") {
  const TemporaryFolder folder;
  const ImageFolder images = write_photos(folder.path());
  const Augmentation augmentation = {.erase_probability = 0.5};
  EmulatedDevice all;
  const at::Tensor expected = load(images, {.augmentation = augmentation}, all);
  CHECK(all.decoded.empty());
  CHECK(load(images, {.augmentation = augmentation, .offered_share = 1}, all).equal(expected));
  CHECK(all.decoded.size() == kFiles * 5 / 6);

  EmulatedDevice half;
  EmulatedDevice again;
  LoaderOptions options = {.augmentation = augmentation, .offered_share = 0.5};
  CHECK(load(images, options, half).equal(expected));
  options.workers = 3;
  options.cache_bytes = 1 << 20;
  CHECK(load(images, options, again).equal(expected));
  CHECK(half.decoded == again.decoded);
  CHECK(std::abs(std::ssize(half.decoded) - std::ssize(all.decoded) / 2) < 10);
}

TEST_CASE("the GPU's edits are the CPU's, but for rounding") {
  const TemporaryFolder folder;
  const ImageFolder images = write_photos(folder.path());
  LoaderOptions options = {.augmentation = Augmentation{
                               .policy = GENERATE(AugmentPolicy::kRand, AugmentPolicy::kTrivial)}};
  EmulatedDevice device;
  const at::Tensor expected = load(images, options, device);
  options.offered_share = 1;
  CHECK(load(images, options, device).sub(expected).abs().mean({1, 2, 3}).max().item<float>() <
        0.3);
}

TEST_CASE("a damaged JPEG never reaches the GPU, which would make up its pixels") {
  const TemporaryFolder folder;
  const ImageFolder images = write_photos(folder.path());
  const std::string whole = read_file(images.path(0));
  write_bytes(images.path(0), whole.substr(0, whole.size() - 40));
  EmulatedDevice device;
  CHECK_THROWS_WITH(load(images, {.augmentation = Augmentation(), .offered_share = 1}, device),
                    Catch::Matchers::StartsWith(images.path(0).string()));
}

}  // namespace
}  // namespace qat::testing
