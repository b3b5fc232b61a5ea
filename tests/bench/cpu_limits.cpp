// What this CPU can do on all its cores, as JSON: multiply-adds a second in our innermost loop with
// its operands in the first cache, and bytes a second that a copy reads and writes.

#include <fmt/format.h>

#include <thread>
#include <vector>

#include "core/base/stopwatch.h"
#include "core/kernels/cpu/matrix_product.h"

#ifdef __x86_64__
#include "core/kernels/cpu/amx/tiles.h"
#endif

namespace qat::cpu {
namespace {

const int64_t kTasks = int64_t{4} * std::thread::hardware_concurrency();

double best_rate(double work, const auto& run) {
  double best = 0;
  for (int turn = 0; turn < 10; ++turn) {
    const Stopwatch watch;
    run();
    best = std::max(best, work / watch.seconds());
  }
  return best;
}

template <class T>
double products_per_s() {
  constexpr int64_t kRows = 48;
  constexpr int64_t kWords = 96;
  constexpr int64_t kRepeats = 4000;
  double rate = 0;
  with_products<T>(best_instruction_set(), INT32_MAX, [&]<class P>(P) {
    constexpr int64_t kVectors = kPanelVectors<typename P::V>;
    constexpr int64_t kPanel = kWords * kVectors * kLanes<typename P::Words>;
    constexpr int64_t kDepth = kWords * P::kPerWord;
    const Scratch<T> ones(kPanel + kRows * kDepth);
    std::fill_n(ones.at(0), kPanel + kRows * kDepth, 1);
    rate = best_rate(static_cast<double>(kTasks * kRepeats * kRows * kPanel), [&] {
      P::parallel_for(kTasks, [&](int64_t) {
        std::vector<float> result(kRows * kVectors * kLanes<typename P::V>);
        const Columns<typename P::V> panel = {{kVectors * kLanes<typename P::V>}};
        Prefetcher idle;
        // The compiler would unroll a known depth, and spill the sums.
        const volatile int64_t words = kWords;
        for (int64_t repeat = 0; repeat < kRepeats; ++repeat) {
          multiply<P>({ones.at(kPanel), kDepth}, kRows, words, kVectors, ones.at(0), idle,
                      writing_to(result.data(), panel, [](const auto& sums) { return sums; }));
          asm volatile("" : : "r"(result.data()) : "memory");
        }
      });
    });
  });
  return rate;
}

// In bf16. Bytes go twice as fast. 0 without AMX.
double tile_products_per_s() {
#ifdef __x86_64__
  if (best_instruction_set() != InstructionSet::kAmx) return 0;
  constexpr int64_t kRepeats = 400'000;
  std::vector<amx::Line> lines(2 * amx::kSquare);
  // Zeros would draw less power, and so run at a higher clock.
  for (amx::Line& line : lines) line.words.fill(0x3f9d3e35);
  return best_rate(
      static_cast<double>(kTasks * kRepeats * amx::kSquare * amx::kSquare * amx::kSquare), [&] {
        amx::parallel_for(kTasks, [&](int64_t) {
          amx::clear_sums();
          for (int64_t repeat = 0; repeat < kRepeats; ++repeat) {
            amx::add_products<false>(lines.data(), &lines[amx::kSquare],
                                     &lines[amx::kSquare + amx::kSide]);
          }
        });
      });
#else
  return 0;
#endif
}

double bytes_per_s() {
  constexpr int64_t kFloats = 1 << 26;
  const std::vector<float> from(kFloats, 1);
  std::vector<float> to(kFloats);
  return best_rate(2.0 * kFloats * sizeof(float), [&] {
    parallel_for(best_instruction_set(), kTasks, [&](int64_t task) {
      const Share share(kFloats, kTasks, task);
      for (int64_t i = share.begin; i < share.end; ++i) to[i] = 2 * from[i];
    });
  });
}

}  // namespace
}  // namespace qat::cpu

int main() {
  fmt::print("{{\"int16\": {:.3e}, \"fp32\": {:.3e}, \"amx\": {:.3e}, \"bytes\": {:.3e}}}\n",
             qat::cpu::products_per_s<int16_t>(), qat::cpu::products_per_s<float>(),
             qat::cpu::tile_products_per_s(), qat::cpu::bytes_per_s());
}
