#include "core/engine/host_memory.h"

#include <c10/core/CPUAllocator.h>
#include <c10/core/alignment.h>
#include <malloc.h>

#include <cstdlib>
#include <memory>

namespace qat {
namespace {

// Before glibc 2.38, a block from posix_memalign is too small for the same request once its
// neighbours are taken. Each validation batch then left its logits' block behind for good.
class ReusingAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    size_t room = bytes + c10::gAlignment + sizeof(void*);
    void* const block = room > bytes ? std::malloc(room) : nullptr;
    TORCH_CHECK(block != nullptr, "can't allocate memory: ", bytes, " bytes");
    void* data = static_cast<char*>(block) + sizeof(void*);
    std::align(c10::gAlignment, bytes, data, room);
    static_cast<void**>(data)[-1] = block;
    return {data, data, release, c10::kCPU};
  }

  [[nodiscard]] c10::DeleterFnPtr raw_deleter() const override { return release; }

  void copy_data(void* target, const void* source, size_t bytes) const override {
    default_copy_data(target, source, bytes);
  }

 private:
  static void release(void* data) {
    if (data != nullptr) std::free(static_cast<void**>(data)[-1]);
  }
};

}  // namespace

void keep_freed_memory() {
#ifdef __GLIBC__
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
#endif
  static auto* const allocator = new ReusingAllocator;  // Tensors may outlive any static.
  c10::SetCPUAllocator(allocator, /*priority=*/1);
}

void give_back_freed_memory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace qat
