#include "data/fast_resize.h"

#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/_upsample_bicubic2d_aa.h>
#include <ATen/ops/_upsample_bilinear2d_aa.h>
#include <ATen/ops/from_blob.h>
#include <omp.h>

#include <array>

namespace qat {
namespace {

// Channels-last, which is the layout that ATen's uint8 kernel is fast for.
at::Tensor view_as_tensor(const Image& image) {
  const auto [width, height] = image.extent();
  return at::from_blob(const_cast<uint8_t*>(image.row(0)), {1, kImageChannels, height, width},
                       {height * image.row_bytes(), 1, image.row_bytes(), kImageChannels},
                       at::TensorOptions(at::kByte));
}

}  // namespace

void fast_resize(const Image& source, Interpolation interpolation, Image& result) {
  const at::Tensor from = view_as_tensor(source);
  at::Tensor to = view_as_tensor(result);
  const std::array<int64_t, 2> size = {result.extent().height, result.extent().width};
  if (interpolation == Interpolation::kBicubic) {
    at::_upsample_bicubic2d_aa_out(to, from, size, /*align_corners=*/false);
  } else {
    at::_upsample_bilinear2d_aa_out(to, from, size, /*align_corners=*/false);
  }
}

void disable_thread_pool_for_this_thread() {
  // at::set_num_threads is global, but OpenMP's count is per thread. ATen overwrites that count
  // the first time that a thread uses it, so that must happen first.
  at::get_num_threads();
  omp_set_num_threads(1);
}

}  // namespace qat
