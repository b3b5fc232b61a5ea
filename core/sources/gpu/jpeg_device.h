#pragma once

#include <c10/core/Device.h>

#include <memory>
#include <span>
#include <string_view>

#include "core/sources/gpu/crop_kernels.h"

namespace qat {

struct JpegWindow {
  std::string_view jpeg;
  CropBox window;
  uint8_t* pixels = nullptr;  // On the device: the window's rows of RGB pixels, with no gaps.
};

// All that decoding asks of a GPU. It launches on the stream that is current at each call.
class JpegDevice {
 public:
  virtual ~JpegDevice() = default;

  // Whether it has circuits for JPEG. Otherwise decoding takes its time from the steps.
  [[nodiscard]] virtual bool has_engines() const = 0;

  // By the header alone. Any thread may ask, at any time.
  [[nodiscard]] virtual bool takes(std::string_view jpeg, const CropBox& window) const = 0;

  // The files must last until the device has finished.
  virtual void decode(std::span<const JpegWindow> windows) = 0;

  // Resizes, and then edits if it is told to. `jobs` is in the device's memory.
  virtual void finish(const gpu::CropJob* jobs, int count, ImageSize size, bool edits) = 0;
};

// nvJPEG on the current GPU. Null for the CPU, and in a build without that library.
std::unique_ptr<JpegDevice> open_jpeg_device(c10::Device device);

}  // namespace qat
