#pragma once

// Crops of noise whose "JPEG" is its raw pixels, for the kernels that follow a GPU's decoder.

#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros.h>

#include "core/base/random.h"
#include "core/sources/gpu/crop_decoder.h"
#include "data/augment/exact_resize.h"

namespace qat::testing {

class RawDevice final : public JpegDevice {
 public:
  RawDevice(JpegDevice& real, at::Device device) : real_(real), device_(device) {}

  [[nodiscard]] bool has_engines() const override { return false; }
  [[nodiscard]] bool takes(std::string_view /*jpeg*/, const CropBox& /*window*/) const override {
    return true;
  }

  void decode(std::span<const JpegWindow> windows) override {
    for (const auto& [raw, window, pixels] : windows) {
      at::from_blob(pixels, {std::ssize(raw)}, at::device(device_).dtype(at::kByte))
          .copy_(at::from_blob(const_cast<char*>(raw.data()), {std::ssize(raw)}, at::kByte));
    }
  }

  void finish(const gpu::CropJob* jobs, int count, ImageSize size, bool edits) override {
    real_.finish(jobs, count, size, edits);
  }

 private:
  JpegDevice& real_;
  at::Device device_;
};

// It then runs each edit too, for the sanitizers to watch.
inline bool resizes_as_pillow_does(JpegDevice& real, at::Device device) {
  constexpr int64_t kCrops = 48;
  constexpr ImageSize kSize = {.width = 19, .height = 23};
  Random random(3);
  const at::Tensor expected =
      at::zeros({kCrops, kSize.height, kSize.width, kImageChannels}, at::kByte);
  std::vector<EncodedCrop> crops(kCrops);
  for (int64_t i = 0; i < kCrops; ++i) {
    EncodedCrop& crop = crops[i];
    const Preprocessing steps = {.image_size = kSize,
                                 .interpolation = static_cast<Interpolation>(i % 2)};
    crop.extent = {1 + random.below(90), 1 + random.below(90)};
    crop.mirror = i % 3 == 0;
    crop.jpeg.resize(crop.extent.width * crop.extent.height * kImageChannels);
    for (char& level : crop.jpeg) level = static_cast<char>(random.below(256));
    crop.aim_at(all_of(crop.extent), steps);
    exact_resize({reinterpret_cast<const uint8_t*>(crop.jpeg.data()), crop.extent,
                  crop.extent.width * kImageChannels},
                 {kSize, all_of(kSize), steps.interpolation, crop.mirror},
                 expected[i].data_ptr<uint8_t>(), kSize.width * kImageChannels);
  }
  RawDevice raw(real, device);
  CropDecoder decoder(raw, /*pixels_at_once=*/40'000);
  const at::Tensor images = at::zeros(expected.sizes(), at::device(device).dtype(at::kByte));
  decoder.decode(crops, images);
  const bool equal = images.cpu().equal(expected);
  for (EncodedCrop& crop : crops) {
    crop.edits = draw_edits({.policy = AugmentPolicy::kRand, .erase_probability = 0.5},
                            {.image_size = kSize}, random);
  }
  decoder.decode(crops, images);
  return equal && !images.cpu().equal(expected);
}

}  // namespace qat::testing
