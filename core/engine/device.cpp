#include "core/engine/device.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>

#include "core/engine/cuda.h"
#include "core/engine/host_memory.h"
#include "core/kernels/cpu/cpu_kernels.h"

namespace qat {

void prepare_device(c10::Device device, const DeviceSettings& settings) {
  keep_freed_memory();
  at::set_num_threads(settings.threads);
  if (!device.is_cuda()) return;
  cuda::select(device);
  at::Context& context = at::globalContext();
  context.setAllowTF32CuDNN(settings.tf32);
  context.setAllowTF32CuBLAS(settings.tf32);
  // A 1x1 layer's weight gradient sums millions of products, which cuBLAS may split.
  context.setAllowBF16ReductionCuBLAS(false);
  context.setAllowFP16ReductionCuBLAS(false);
  context.setBenchmarkCuDNN(!settings.deterministic);
  context.setDeterministicCuDNN(settings.deterministic);
}

std::unique_ptr<Kernels> make_fused_kernels(c10::Device device) {
  return device.is_cuda() ? cuda::make_kernels() : make_cpu_kernels();
}

std::vector<ElementType> element_types_of(c10::Device device) {
  if (device.is_cpu()) return {ElementType::kFloat32};
  return {ElementType::kFloat32, ElementType::kBFloat16, ElementType::kFloat16};
}

std::shared_ptr<void> allocate_upload_buffer(c10::Device device, size_t bytes) {
  const auto tensor = std::make_shared<at::Tensor>(at::empty(
      {static_cast<int64_t>(bytes)}, at::dtype(at::kByte).pinned_memory(device.is_cuda())));
  return {tensor, tensor->data_ptr()};
}

}  // namespace qat
