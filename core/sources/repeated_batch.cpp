#include "core/sources/repeated_batch.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/empty.h>

namespace qat {

StepInput synthetic_input(int64_t images, ImageSize size, int64_t classes, at::Device device,
                          uint64_t seed) {
  const at::Generator generator = at::detail::createCPUGenerator(seed);
  const auto random = [&](at::IntArrayRef shape, at::ScalarType type, int64_t end) {
    return at::empty(shape, at::dtype(type).pinned_memory(device.is_cuda()))
        .random_(end, generator);
  };
  return {random({images, size.height, size.width, kImageChannels}, at::kByte, 256),
          random({images}, at::kLong, classes), random({images}, at::kLong, int64_t{1} << 62)};
}

}  // namespace qat
