#pragma once

#include <cstdint>
#include <vector>

namespace qat {

inline constexpr int32_t kNoClass = -1;

// The rest of the figures are missing from scores that an earlier version saved.
struct Score {
  int64_t images = 0;
  int64_t top1_hits = 0;
  int64_t top5_hits = 0;
  double balanced_top1 = -1;  // The mean over the classes that have images, in percent.
  double loss = -1;           // The mean cross-entropy.
  // For each image. A prediction is kNoClass where the logits are not numbers.
  std::vector<int32_t> labels;
  std::vector<int32_t> predictions;

  // In percent.
  [[nodiscard]] double top1() const { return percent(top1_hits); }
  [[nodiscard]] double top5() const { return percent(top5_hits); }

  [[nodiscard]] Score without_images() const {
    return {images, top1_hits, top5_hits, balanced_top1, loss};
  }

 private:
  [[nodiscard]] double percent(int64_t hits) const {
    return images > 0 ? 100.0 * static_cast<double>(hits) / static_cast<double>(images) : 0;
  }
};

struct ClassScore {
  int64_t label = 0;
  int64_t images = 0;
  int64_t hits = 0;
  int64_t predicted = 0;  // How many images of any class were given this one.

  [[nodiscard]] double top1() const { return Score{images, hits}.top1(); }
};

// One for each class, in their order.
std::vector<ClassScore> class_scores(const Score& score, int64_t classes);
// Those that have images, the lowest top-1 first.
std::vector<ClassScore> weakest_first(std::vector<ClassScore> scores);
double balanced_top1(const std::vector<ClassScore>& scores);

// How many images only `first` gets right, and how many only `second`. Only those tell the two
// apart (McNemar). Where the two are not of the same images, all hits and misses count.
struct Disagreement {
  Disagreement(const Score& first, const Score& second);

  double only_first = 0;
  double only_second = 0;
};

// Wilson's interval of a share, `errors` standard errors wide on each side.
struct ShareInterval {
  ShareInterval(double share, double images, double errors);

  double low;
  double high;
};

// Below this share of right answers, a model has learned next to nothing.
double near_chance(double chance);

}  // namespace qat
