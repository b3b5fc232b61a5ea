#include "core/sources/gpu/jpeg_device.h"

namespace qat {

std::unique_ptr<JpegDevice> open_jpeg_device(c10::Device /*device*/) { return nullptr; }

}  // namespace qat
