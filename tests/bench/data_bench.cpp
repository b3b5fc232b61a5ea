// Our side of data_vs_torchvision.py and indexing.py. It prints one JSON object.
//
//   qat-data-bench index SPLIT
//   qat-data-bench train|cached|augmented SPLIT EPOCHS

#include <ATen/Parallel.h>
#include <fmt/format.h>
#include <sys/resource.h>

#include <cstdio>
#include <ctime>
#include <exception>
#include <string>
#include <vector>

#include "core/base/error.h"
#include "core/base/stopwatch.h"
#include "core/sources/folder_source.h"
#include "core/sources/mixing.h"
#include "data/index/indexing.h"

namespace qat {
namespace {

double cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

double peak_mb() {
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) * 1024 / 1e6;
}

// All that a rank does with the file list before its first step.
void time_indexing(const std::string& split) {
  const double mb_before = peak_mb();
  const Stopwatch watch;
  const ImageFolder images = index_split({split});
  const std::string digest = images.digest();
  const BatchPlan plan = plan_training({.images = images.size(), .batch_size = 32});
  fmt::print("{{\"images\": {}, \"digest\": \"{}\", \"seconds\": {}, \"mb\": {}}}\n", images.size(),
             digest, watch.seconds(), peak_mb() - mb_before);
}

void time_loading(const std::string& mode, const std::string& split, int64_t epochs) {
  const ImageFolder images = index_split({split});
  constexpr int64_t kBatchSize = 10;
  // torchvision does not turn photographs.
  LoaderOptions options = {.preprocessing = {.exif_rotation = false}, .max_batch_size = kBatchSize};
  const bool augmented = mode == "augmented";
  options.augmentation =
      augmented ? Augmentation{.policy = AugmentPolicy::kTrivial, .erase_probability = 0.1}
                : Augmentation();
  if (mode == "cached") options.cache_bytes = int64_t{4} << 30U;
  at::set_num_threads(1);
  const auto source =
      with_mixing(std::make_unique<FolderSource>(images, FolderSourceOptions{options}),
                  augmented ? MixingOptions{0.2, 1} : MixingOptions());
  const auto load = [&](int64_t epoch) {
    source->start({.epoch = epoch});
    int64_t count = 0;
    while (source->next()) count += kBatchSize;
    return count;
  };
  load(-1);
  const double start = cpu_seconds();
  int64_t count = 0;
  for (int64_t epoch = 0; epoch < epochs; ++epoch) count += load(epoch);
  fmt::print("{{\"images_per_cpu_s\": {}}}\n",
             static_cast<double>(count) / (cpu_seconds() - start));
}

}  // namespace
}  // namespace qat

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.at(0) == "index") {
    qat::time_indexing(words.at(1));
  } else {
    qat::time_loading(words.at(0), words.at(1), std::stoll(words.at(2)));
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return qat::kExitFailure;
}
