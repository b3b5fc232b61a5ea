#include "core/base/error.h"
#include "core/engine/cuda.h"

namespace qat::cuda {
namespace {

[[noreturn]] void refuse() {
  throw InputError("this program was built without CUDA. Build it with ./run build --cuda");
}

}  // namespace

bool is_built_in() { return false; }
int device_count() { return 0; }
std::optional<std::string> unusable_cause() { return std::nullopt; }
int oldest_capability() { return 0; }
std::string versions() { return "not built in"; }
DeviceFacts facts_of(c10::Device /*device*/) { refuse(); }
void select(c10::Device /*device*/) { refuse(); }
std::unique_ptr<Kernels> make_kernels() { refuse(); }
void wait_for_stream() {}
std::function<void()> capture(const std::function<void()>& /*work*/) { refuse(); }
size_t peak_memory_bytes(c10::Device /*device*/) { refuse(); }

}  // namespace qat::cuda
