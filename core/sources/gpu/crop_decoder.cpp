#include "core/sources/gpu/crop_decoder.h"

#include <ATen/ops/empty.h>

#include <algorithm>

namespace qat {
namespace {

// Smaller images cost a CPU little, and are where the two decoders differ most.
constexpr int64_t kShortestSide = 32;
// A CPU shrinks larger ones as it decodes them, and needs no memory for all of their pixels.
constexpr int64_t kMostPixels = int64_t{1} << 25U;
// What a kernel's grid can count.
constexpr size_t kMostImagesAtOnce = 65535;

int64_t window_bytes(const EncodedCrop& crop) {
  return crop.window.width * crop.window.height * kImageChannels;
}

int64_t words_of(const AxisTaps& taps) { return std::ssize(taps.first) + std::ssize(taps.weights); }

bool has_edits(const Edits& edits) {
  return edits.erased.width > 0 || std::ranges::any_of(edits.in_order, [](const Edit& edit) {
           return edit.kind != EditKind::kNone;
         });
}

// With room to spare, since batches differ in size and each new block makes the device wait.
uint8_t* reserved(at::Tensor& buffer, int64_t bytes, const at::Tensor& like) {
  if (!buffer.defined() || buffer.numel() < bytes) {
    buffer.reset();
    buffer = at::empty({bytes + bytes / 2}, like.options());
  }
  return buffer.data_ptr<uint8_t>();
}

// Writes taps on the host, and tells where they will be on the device.
class TapsPacker {
 public:
  TapsPacker(void* on_host, const void* on_device)
      : on_host_(static_cast<int32_t*>(on_host)),
        on_device_(static_cast<const int32_t*>(on_device)) {}

  gpu::DeviceTaps add(const AxisTaps& taps) {
    const gpu::DeviceTaps placed = {on_device_, on_device_ + taps.first.size(),
                                    static_cast<int32_t>(taps.length)};
    for (const int64_t first : taps.first) *on_host_++ = static_cast<int32_t>(first);
    on_host_ = std::ranges::copy(taps.weights, on_host_).out;
    on_device_ += words_of(taps);
    return placed;
  }

 private:
  int32_t* on_host_;
  const int32_t* on_device_;
};

// Reads the decoded window as if it were upright.
gpu::CropJob job_for(const EncodedCrop& crop, const uint8_t* window) {
  const auto [mirrored, flipped, transposed] = turn_for(crop.orientation);
  const int64_t row_bytes = crop.window.width * kImageChannels;
  gpu::CropJob job = {.origin = window,
                      .across = mirrored ? -kImageChannels : kImageChannels,
                      .down = flipped ? -row_bytes : row_bytes,
                      .mirror = crop.mirror,
                      .edits = crop.edits};
  if (mirrored) job.origin += (crop.window.width - 1) * kImageChannels;
  if (flipped) job.origin += (crop.window.height - 1) * row_bytes;
  if (transposed) std::swap(job.across, job.down);
  return job;
}

}  // namespace

bool CropDecoder::takes(std::string_view jpeg, ImageSize extent, const CropBox& window) const {
  return std::min(extent.width, extent.height) >= kShortestSide && extent.area() <= kMostPixels &&
         device_.takes(jpeg, window);
}

void CropDecoder::decode(std::span<const EncodedCrop> crops, const at::Tensor& images) {
  std::vector<Placed> part;
  int64_t pixels = 0;
  for (int64_t position = 0; position < std::ssize(crops); ++position) {
    const EncodedCrop& crop = crops[position];
    if (crop.jpeg.empty()) continue;
    part.push_back({&crop, images.data_ptr<uint8_t>() + position * images.stride(0)});
    pixels += crop.extent.area();
    if (pixels < pixels_at_once_ && part.size() < kMostImagesAtOnce) continue;
    decode_part(part, images);
    part.clear();
    pixels = 0;
  }
  if (!part.empty()) decode_part(part, images);
}

void CropDecoder::decode_part(const std::vector<Placed>& part, const at::Tensor& images) {
  const auto job_bytes = static_cast<int64_t>(part.size() * sizeof(gpu::CropJob));
  int64_t table_bytes = job_bytes;
  int64_t all_window_bytes = 0;
  bool edits = false;
  for (const auto& [crop, pixels] : part) {
    table_bytes += (words_of(crop->columns) + words_of(crop->rows)) * int64_t{sizeof(int32_t)};
    all_window_bytes += window_bytes(*crop);
    edits = edits || has_edits(crop->edits);
  }
  uint8_t* window = reserved(windows_, all_window_bytes, images);
  const uint8_t* tables = reserved(tables_, table_bytes, images);
  uint8_t* scratch = edits ? reserved(scratch_, images.numel(), images) : nullptr;

  const at::Tensor on_host =
      at::empty({table_bytes}, at::dtype(at::kByte).pinned_memory(images.is_cuda()));
  auto* job = static_cast<gpu::CropJob*>(on_host.data_ptr());
  TapsPacker taps(job + part.size(), tables + job_bytes);
  std::vector<JpegWindow> windows;
  for (const auto& [crop, pixels] : part) {
    *job = job_for(*crop, window);
    job->columns = taps.add(crop->columns);
    job->rows = taps.add(crop->rows);
    job->pixels = pixels;
    if (edits) job->scratch = scratch + std::ssize(windows) * images.stride(0);
    ++job;
    windows.push_back({crop->jpeg, crop->window, window});
    window += window_bytes(*crop);
  }
  device_.decode(windows);
  tables_.narrow(0, 0, table_bytes).copy_(on_host, /*non_blocking=*/true);
  device_.finish(reinterpret_cast<const gpu::CropJob*>(tables), static_cast<int>(part.size()),
                 {images.size(2), images.size(1)}, edits);
}

}  // namespace qat
