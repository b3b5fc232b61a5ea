// Our side of decoding.py: JPEGs through nvJPEG, with no codec on the host. Both print JSON.
//
//   gpu-decoding pixels LIST SIDE OUTPUT   a random crop of each file, plain and then edited
//   gpu-decoding rates LIST MODEL BATCH    a qat step on synthetic images, and on these
//
// Each line of LIST has a file's stored width and height, its EXIF orientation, and its path.

#include <ATen/ops/zeros.h>
#include <fmt/ranges.h>

#include <fstream>

#include "core/base/files.h"
#include "core/engine/cuda.h"
#include "core/sources/gpu/crop_decoder.h"
#include "data/augment/crop_geometry.h"
#include "tests/support/program.h"
#include "tests/support/small_run.h"

namespace qat::testing {
namespace {

const at::Device kDevice(at::kCUDA, 0);

std::vector<EncodedCrop> read_list(const std::string& list) {
  std::vector<EncodedCrop> files;
  std::ifstream lines(list);
  EncodedCrop file;
  for (std::string path; lines >> file.extent.width >> file.extent.height >> file.orientation &&
                         std::getline(lines >> std::ws, path);) {
    file.jpeg = read_file(path);
    files.push_back(file);
  }
  if (files.empty()) throw InputError("{}: this lists no JPEG", list);
  return files;
}

// A crop that the decoder does not take loses its JPEG.
CropBox draw_crop(EncodedCrop& crop, const Preprocessing& steps, const CropDecoder& decoder,
                  Random& random) {
  const CropBox box = random_crop(upright_extent(crop.extent, crop.orientation), {}, random);
  crop.aim_at(box, steps);
  crop.mirror = random.below(2) == 0;
  if (!decoder.takes(crop.jpeg, crop.extent, crop.window)) crop.jpeg.clear();
  return box;
}

void dump_pixels(std::vector<EncodedCrop> crops, CropDecoder& decoder, int64_t side,
                 const std::string& output) {
  const Preprocessing steps = {.image_size = square(side)};
  Random random(1);
  std::vector<std::string> rows;
  for (EncodedCrop& crop : crops) {
    const auto [left, top, width, height] = draw_crop(crop, steps, decoder, random);
    rows.push_back(fmt::format(R"({{"box": [{}, {}, {}, {}], "mirror": {}, "taken": {}}})", left,
                               top, left + width, top + height, crop.mirror, !crop.jpeg.empty()));
  }
  const at::Tensor pixels = at::zeros({2, std::ssize(crops), side, side, kImageChannels},
                                      at::device(kDevice).dtype(at::kByte));
  decoder.decode(crops, pixels[0]);
  for (EncodedCrop& crop : crops) {
    crop.edits = draw_edits({.policy = AugmentPolicy::kTrivial}, steps, random);
  }
  decoder.decode(crops, pixels[1]);
  const at::Tensor on_host = pixels.cpu();
  write_file_atomically(output, {static_cast<const char*>(on_host.data_ptr()), on_host.nbytes()});
  fmt::print("[{}]\n", fmt::join(rows, ",\n"));
}

// Decodes the same crops for each batch, all of them on the GPU.
class DecodedBatch final : public BatchSource {
 public:
  DecodedBatch(StepInput batch, std::vector<EncodedCrop> crops, CropDecoder& decoder)
      : batch_(std::move(batch)), crops_(std::move(crops)), decoder_(decoder), uploads_(kDevice) {}

  int64_t start(const Sweep& sweep) override { return sweep.max_batches; }

  std::optional<StepInput> next() override {
    return uploads_.send(batch_,
                         [&](const at::Tensor& images) { decoder_.decode(crops_, images); });
  }

 private:
  StepInput batch_;
  std::vector<EncodedCrop> crops_;
  CropDecoder& decoder_;
  Uploads uploads_;
};

void time_steps(const std::vector<EncodedCrop>& files, CropDecoder& decoder,
                const std::string& model, int64_t batch_size) {
  constexpr int64_t kSteps = 40;
  const Preprocessing steps;
  Random random(1);
  std::vector<EncodedCrop> crops;
  for (int64_t i = 0; i < batch_size; ++i) {
    draw_crop(crops.emplace_back(files[i % files.size()]), steps, decoder, random);
  }
  const auto refused = std::ranges::count(crops, "", &EncodedCrop::jpeg);
  const StepInput input = synthetic_input(batch_size, steps.image_size, 1000, kDevice);
  SingleProcess alone;
  SmallRun run(build_model(model, {}), alone, {.type = ElementType::kBFloat16, .cuda_graph = true},
               kDevice);
  run.begin(PhaseKind::kQat, input);
  RepeatedBatch synthetic(input, kDevice);
  const double synthetic_ms = time_fed_steps(run.stepper, synthetic, {}, kSteps);
  DecodedBatch decoded(input, std::move(crops), decoder);
  fmt::print("{{\"synthetic_ms\": {}, \"decoded_ms\": {}, \"refused\": {}}}\n", synthetic_ms,
             time_fed_steps(run.stepper, decoded, {}, kSteps), refused);
}

void run(const std::vector<std::string>& words) {
  prepare_device(kDevice, {});
  const std::unique_ptr<JpegDevice> device = open_jpeg_device(kDevice);
  if (!device) throw InputError("this build has no nvJPEG. Install the wheel nvidia-nvjpeg");
  fmt::print(stderr, "nvJPEG decodes {} JPEG engines\n",
             device->has_engines() ? "with" : "without");
  CropDecoder decoder(*device);
  if (words.at(0) == "pixels") {
    dump_pixels(read_list(words.at(1)), decoder, std::stoll(words.at(2)), words.at(3));
  } else {
    time_steps(read_list(words.at(1)), decoder, words.at(2), std::stoll(words.at(3)));
  }
}

}  // namespace
}  // namespace qat::testing

int main(int argc, char** argv) { return qat::testing::run_program(argc, argv, qat::testing::run); }
