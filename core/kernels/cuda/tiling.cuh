#pragma once

// How threads share a matrix of rows x channels. A thread keeps its channels and walks down the
// rows, so its coefficients and sums stay in registers. blockIdx.x picks a tile of channels, and
// blockIdx.y a share of the rows.

#include <algorithm>
#include <numeric>

#include "core/kernels/cuda/pack.cuh"

namespace qat::gpu {

struct Tiling {
  uint32_t rows;
  uint32_t packs;       // In a row.
  uint32_t lanes;       // Packs in a tile: at most a warp's.
  uint32_t block_rows;  // Rows that a block covers at once.
  uint32_t last_start;  // The first row of the last block_rows.

  Tiling(int64_t row_count, int pack_count)
      : rows(static_cast<uint32_t>(row_count)),
        packs(pack_count),
        lanes(divide_up(packs, divide_up(packs, kWarpLanes))),
        block_rows(kThreads / lanes / aligning_rows() * aligning_rows()),
        last_start((rows - 1) / block_rows * block_rows) {
    if (row_count * pack_count > INT32_MAX) {
      throw std::runtime_error(
          "an activation is too large for the CUDA kernels. Use a smaller batch");
    }
  }

  // So many rows of 16-byte packs make whole 128-byte cache lines, which no two blocks then share.
  [[nodiscard]] uint32_t aligning_rows() const { return 8 / std::gcd(packs, 8U); }

  // One wave of blocks at most, since each block ends with a reduction.
  [[nodiscard]] dim3 grid(int resident, int rows_per_thread) const {
    const unsigned tiles = divide_up(packs, lanes);
    const unsigned wanted = divide_up(rows, int64_t{block_rows} * rows_per_thread);
    return {tiles, std::clamp(resident / tiles, 1U, wanted)};
  }
};

// A pass that starts where the one before it ended finds that part of the tensor in the L2 cache.
enum class Direction : uint8_t { kDown, kUp };

template <int kWidth>
class Place {
 public:
  __device__ __forceinline__ explicit Place(const Tiling& tiling)
      : tiling_(tiling),
        slice_(threadIdx.x / tiling.lanes),
        pack_(blockIdx.x * tiling.lanes + threadIdx.x % tiling.lanes),
        active_(slice_ < tiling.block_rows && pack_ < tiling.packs) {
    // A thread with no work still reaches the barriers, and may load the first channels' values.
    if (!active_) pack_ = 0;
  }

  [[nodiscard]] __device__ __forceinline__ uint32_t pack() const { return pack_; }

  [[nodiscard]] __device__ __forceinline__ Floats<kWidth> channels(const float* array,
                                                                   float factor = 1) const {
    // NOLINTNEXTLINE(bugprone-implicit-widening-of-multiplication-result): channels fit 32 bits.
    return load_floats<kWidth>(array + pack_ * kWidth, factor);
  }

  // Calls use(index, load(index)) for each of the thread's packs. It issues kDepth rows' loads
  // before it uses any, which the compiler cannot do itself where stores may alias them.
  template <int kDepth, Direction kDirection, class Load, class Use>
  __device__ __forceinline__ void walk(Load load, Use use) const {
    if (!active_) return;
    const uint32_t step = gridDim.y * tiling_.block_rows;
    // Going up, the blocks' turns are reversed and their threads are not, so a warp still reads
    // ascending addresses. Past either end, the unsigned row is too large.
    const auto row_at = [&](uint32_t start) {
      return (kDirection == Direction::kDown ? start : tiling_.last_start - start) + slice_;
    };
    for (uint32_t start = blockIdx.y * tiling_.block_rows; start < tiling_.rows;
         start += kDepth * step) {
      decltype(load(0U)) loaded[kDepth] = {};
#pragma unroll
      for (int i = 0; i < kDepth; ++i) {
        const uint32_t row = row_at(start + i * step);
        if (row < tiling_.rows) loaded[i] = load(row * tiling_.packs + pack_);
      }
#pragma unroll
      for (int i = 0; i < kDepth; ++i) {
        const uint32_t row = row_at(start + i * step);
        if (row < tiling_.rows) use(row * tiling_.packs + pack_, loaded[i]);
      }
    }
  }

  template <class Use>
  __device__ __forceinline__ void each_row(Use use) const {
    if (!active_) return;
    for (uint32_t row = blockIdx.y * tiling_.block_rows + slice_; row < tiling_.rows;
         row += gridDim.y * tiling_.block_rows) {
      use(row);
    }
  }

  // Adds up the block's sums by channel, into partials[blockIdx.y][kTerms][channels]. Every thread
  // of the block must call it.
  template <int kTerms>
  __device__ __forceinline__ void store_sums(const Floats<kWidth> (&sums)[kTerms],
                                             float* partials) const {
    // The padding puts a pack's channels in different banks.
    __shared__ float shared[kWidth][kThreads + 4];
    const uint32_t channels = tiling_.packs * kWidth;
    const uint32_t channel = blockIdx.x * tiling_.lanes * kWidth + threadIdx.x;
#pragma unroll
    for (int term = 0; term < kTerms; ++term) {
      if (term > 0) __syncthreads();
#pragma unroll
      for (int i = 0; i < kWidth; ++i) shared[i][threadIdx.x] = sums[term][i];
      __syncthreads();
      if (threadIdx.x >= tiling_.lanes * kWidth || channel >= channels) continue;
      float total = 0;
      for (uint32_t slice = 0; slice < tiling_.block_rows; ++slice) {
        total += shared[threadIdx.x % kWidth][slice * tiling_.lanes + threadIdx.x / kWidth];
      }
      partials[(blockIdx.y * kTerms + term) * channels + channel] = total;
    }
  }

 private:
  Tiling tiling_;
  uint32_t slice_;
  uint32_t pack_;
  bool active_;
};

}  // namespace qat::gpu
