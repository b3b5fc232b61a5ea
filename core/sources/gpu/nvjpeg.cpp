#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAStream.h>
#include <nvjpeg.h>

#include <vector>

#include "core/base/error.h"
#include "core/sources/gpu/jpeg_device.h"

namespace qat {
namespace {

// Without it chroma samples are repeated, which is up to 79 levels from libjpeg-turbo's pixels.
constexpr unsigned kFlags = NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION;
// Its buffers grow in such steps, since each new one makes the whole device wait.
constexpr size_t kBufferStepBytes = size_t{16} << 20U;

void require(nvjpegStatus_t status, const char* action) {
  if (status == NVJPEG_STATUS_SUCCESS) return;
  throw RunError("nvJPEG failed to {} (status {}). Set data.decoder: cpu, and run again to resume",
                 action, static_cast<int>(status));
}

template <auto kDestroy>
struct Destroy {
  void operator()(auto* object) const { kDestroy(object); }
};

using Library = std::unique_ptr<nvjpegHandle, Destroy<nvjpegDestroy>>;
using State = std::unique_ptr<nvjpegJpegState, Destroy<nvjpegJpegStateDestroy>>;
using Header = std::unique_ptr<nvjpegJpegStream, Destroy<nvjpegJpegStreamDestroy>>;
using Parameters = std::unique_ptr<nvjpegDecodeParams, Destroy<nvjpegDecodeParamsDestroy>>;

const unsigned char* bytes_of(std::string_view jpeg) {
  return reinterpret_cast<const unsigned char*>(jpeg.data());
}

class Nvjpeg final : public JpegDevice {
 public:
  Nvjpeg() {
    nvjpegHandle_t library = nullptr;
    has_engines_ = nvjpegCreateEx(NVJPEG_BACKEND_HARDWARE, nullptr, nullptr, kFlags, &library) ==
                   NVJPEG_STATUS_SUCCESS;
    if (!has_engines_) {
      static_cast<void>(cudaGetLastError());
      require(nvjpegCreateEx(NVJPEG_BACKEND_GPU_HYBRID, nullptr, nullptr, kFlags, &library),
              "start");
    }
    library_.reset(library);
    require(nvjpegSetDeviceMemoryPadding(kBufferStepBytes, library), "start");
    require(nvjpegSetPinnedMemoryPadding(kBufferStepBytes, library), "start");
    nvjpegJpegState_t state = nullptr;
    require(nvjpegJpegStateCreate(library, &state), "start");
    state_.reset(state);
    // At any size, this makes the engines draw on a pool of memory.
    if (has_engines_) {
      require(nvjpegDecodeBatchedPreAllocate(library, state, 1, 1, 1, NVJPEG_CSS_444,
                                             NVJPEG_OUTPUT_RGBI),
              "start");
    }
  }

  [[nodiscard]] bool has_engines() const override { return has_engines_; }

  [[nodiscard]] bool takes(std::string_view jpeg, const CropBox& window) const override {
    // A loader's thread starts on the host's first GPU.
    c10::cuda::set_device(device_);
    nvjpegJpegStream_t parsed = nullptr;
    require(nvjpegJpegStreamCreate(library_.get(), &parsed), "read a header");
    const Header header(parsed);
    const Parameters parameters = new_parameters();
    aim(parameters, window);
    int refusal = 1;
    return nvjpegJpegStreamParseHeader(library_.get(), bytes_of(jpeg), jpeg.size(), parsed) ==
               NVJPEG_STATUS_SUCCESS &&
           nvjpegDecodeBatchedSupportedEx(library_.get(), parsed, parameters.get(), &refusal) ==
               NVJPEG_STATUS_SUCCESS &&
           refusal == 0;
  }

  void decode(std::span<const JpegWindow> windows) override {
    const c10::cuda::CUDAStream stream = c10::cuda::getCurrentCUDAStream();
    // The state's buffers may still hold the last call's files.
    stream.synchronize();
    while (parameters_.size() < windows.size()) parameters_.push_back(new_parameters());
    std::vector<const unsigned char*> files;
    std::vector<size_t> sizes;
    std::vector<nvjpegImage_t> results;
    std::vector<nvjpegDecodeParams_t> parameters;
    for (const auto& [jpeg, window, pixels] : windows) {
      aim(parameters_[files.size()], window);
      parameters.push_back(parameters_[files.size()].get());
      files.push_back(bytes_of(jpeg));
      sizes.push_back(jpeg.size());
      results.push_back({{pixels}, {static_cast<size_t>(window.width * kImageChannels)}});
    }
    require(nvjpegDecodeBatchedInitialize(library_.get(), state_.get(),
                                          static_cast<int>(windows.size()), 1, NVJPEG_OUTPUT_RGBI),
            "begin a batch");
    require(nvjpegDecodeBatchedEx(library_.get(), state_.get(), files.data(), sizes.data(),
                                  results.data(), parameters.data(), stream),
            "decode a batch");
  }

  void finish(const gpu::CropJob* jobs, int count, ImageSize size, bool edits) override {
    cudaStream_t stream = c10::cuda::getCurrentCUDAStream();
    gpu::resize_crops(jobs, count, size, stream);
    if (edits) gpu::edit_crops(jobs, count, size, stream);
  }

 private:
  [[nodiscard]] Parameters new_parameters() const {
    nvjpegDecodeParams_t made = nullptr;
    require(nvjpegDecodeParamsCreate(library_.get(), &made), "make its parameters");
    Parameters parameters(made);
    require(nvjpegDecodeParamsSetOutputFormat(made, NVJPEG_OUTPUT_RGBI), "make its parameters");
    return parameters;
  }

  static void aim(const Parameters& parameters, const CropBox& window) {
    require(nvjpegDecodeParamsSetROI(parameters.get(), static_cast<int>(window.left),
                                     static_cast<int>(window.top), static_cast<int>(window.width),
                                     static_cast<int>(window.height)),
            "take a window");
  }

  c10::DeviceIndex device_ = c10::cuda::current_device();
  bool has_engines_ = false;
  Library library_;
  State state_;
  std::vector<Parameters> parameters_;
};

}  // namespace

std::unique_ptr<JpegDevice> open_jpeg_device(c10::Device device) {
  if (!device.is_cuda()) return nullptr;
  return std::make_unique<Nvjpeg>();
}

}  // namespace qat
