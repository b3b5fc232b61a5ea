#include "data/augment/apply_edits.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>

#include "data/codecs/opencv.h"

namespace qat {
namespace {

constexpr int kLevels = 256;

// OpenCV rounds to the nearest level, where torchvision rounds down. A whole result stays whole.
constexpr double kRoundsDown = -0.4999;

using Histogram = std::array<int64_t, kLevels>;

// `level_of(channel, value)` is clamped, and rounded down.
template <class Function>
void map_levels(cv::Mat& image, const Function& level_of) {
  std::array<cv::Vec3b, kLevels> table;
  for (int value = 0; value < kLevels; ++value) {
    for (int channel = 0; channel < kImageChannels; ++channel) {
      const auto level = static_cast<float>(level_of(channel, value));
      table[value][channel] = static_cast<uint8_t>(std::clamp<float>(level, 0, UINT8_MAX));
    }
  }
  cv::LUT(image, table, image);
}

// cv::calcHist would take a pass for each channel.
std::array<Histogram, kImageChannels> histograms_of(const cv::Mat& image) {
  std::array<Histogram, kImageChannels> counts = {};
  for (const uint8_t* pixel = image.datastart; pixel != image.dataend; pixel += kImageChannels) {
    for (int channel = 0; channel < kImageChannels; ++channel) ++counts[channel][pixel[channel]];
  }
  return counts;
}

// cv::cvtColor has other weights and rounds up, which would tint every result by half a level.
uint8_t grey_of(const uint8_t* pixel) {
  return (2989U * pixel[0] + 5870U * pixel[1] + 1140U * pixel[2]) / 10000U;
}

// Moves `image` away from `base`, or towards it for a factor below 1.
void blend(cv::Mat image, const cv::Mat& base, double factor) {
  cv::addWeighted(image, factor, base, 1 - factor, kRoundsDown, image);
}

void warp(cv::Mat& image, cv::Mat& scratch, const std::array<float, 6>& matrix) {
  image.copyTo(scratch);
  const cv::Point shift(cvRound(matrix[2]), cvRound(matrix[5]));
  const cv::Matx23f reads(matrix.data());
  if (reads != cv::Matx23f(1, 0, static_cast<float>(shift.x), 0, 1, static_cast<float>(shift.y))) {
    cv::warpAffine(scratch, image, reads, image.size(), cv::INTER_LINEAR | cv::WARP_INVERSE_MAP);
    return;
  }
  const cv::Rect whole({}, image.size());
  const cv::Rect kept = whole & (whole + shift);
  image = 0;
  if (!kept.empty()) scratch(kept).copyTo(image(kept - shift));
}

void saturate(cv::Mat& image, cv::Mat& grey, float factor) {
  const uint8_t* pixel = image.data;
  for (uint8_t* out = grey.data; out != grey.dataend; out += kImageChannels) {
    std::fill_n(out, kImageChannels, grey_of(pixel));
    pixel += kImageChannels;
  }
  blend(image, grey, factor);
}

void adjust_contrast(cv::Mat& image, float factor) {
  double sum = 0;
  for (int y = 0; y < image.rows; ++y) {
    int row_sum = 0;
    for (int x = 0; x < image.cols; ++x) row_sum += grey_of(image.ptr(y, x));
    sum += row_sum;
  }
  const double mean = sum / static_cast<double>(image.total());
  map_levels(image, [&](int, int value) { return mean + factor * (value - mean); });
}

// The outermost pixels stay as they are.
void sharpen(cv::Mat& image, cv::Mat& blurred, float factor) {
  if (std::min(image.cols, image.rows) <= 2) return;
  cv::filter2D(image, blurred, CV_8U, cv::Matx33f(1, 1, 1, 1, 5, 1, 1, 1, 1) * (1.0F / 13));
  const cv::Rect inside(1, 1, image.cols - 2, image.rows - 2);
  blend(image(inside), blurred(inside), factor);
}

int lowest_level(const Histogram& counts) {
  int level = 0;
  while (counts[level] == 0) ++level;
  return level;
}

int highest_level(const Histogram& counts) {
  int level = kLevels - 1;
  while (counts[level] == 0) --level;
  return level;
}

void stretch_contrast(cv::Mat& image) {
  const auto counts = histograms_of(image);
  std::array<int, kImageChannels> lowest = {};
  std::array<int, kImageChannels> highest = {};
  std::ranges::transform(counts, lowest.begin(), lowest_level);
  std::ranges::transform(counts, highest.begin(), highest_level);
  map_levels(image, [&](int channel, int value) {
    const auto span = static_cast<float>(highest[channel] - lowest[channel]);
    if (span == 0) return static_cast<float>(value);
    return static_cast<float>(value - lowest[channel]) / (span * (1.0F / UINT8_MAX));
  });
}

// Pillow's rule, which cv::equalizeHist does not follow.
void equalize(cv::Mat& image) {
  std::array<Histogram, kImageChannels> below = histograms_of(image);
  std::array<int64_t, kImageChannels> steps = {};
  for (int channel = 0; channel < kImageChannels; ++channel) {
    Histogram& counts = below[channel];
    const int highest = highest_level(counts);
    std::exclusive_scan(counts.begin(), counts.end(), counts.begin(), int64_t{0});
    steps[channel] = counts[highest] / UINT8_MAX;
  }
  map_levels(image, [&](int channel, int value) {
    const int64_t step = steps[channel];
    return step == 0 ? value : (below[channel][value] + step / 2) / step;
  });
}

void carry_out(const Edit& edit, cv::Mat& image, cv::Mat& scratch) {
  const float amount = edit.amount;
  switch (edit.kind) {
    case EditKind::kNone:
      return;
    case EditKind::kWarp:
      return warp(image, scratch, edit.matrix);
    case EditKind::kBrightness:
      return map_levels(image, [&](int, int value) { return static_cast<float>(value) * amount; });
    case EditKind::kSaturation:
      return saturate(image, scratch, amount);
    case EditKind::kContrast:
      return adjust_contrast(image, amount);
    case EditKind::kSharpness:
      return sharpen(image, scratch, amount);
    case EditKind::kPosterize: {
      const int step = kLevels >> static_cast<int>(amount);
      return map_levels(image, [&](int, int value) { return value - value % step; });
    }
    case EditKind::kSolarize:
      return map_levels(image, [&](int, int value) {
        return static_cast<float>(value) >= amount ? UINT8_MAX - value : value;
      });
    case EditKind::kAutoContrast:
      return stretch_contrast(image);
    case EditKind::kEqualize:
      return equalize(image);
  }
}

}  // namespace

void Editor::apply(const Edits& edits, uint8_t* pixels, ImageSize size) {
  set_up_opencv();
  cv::Mat image = as_mat({pixels, size, size.width * kImageChannels});
  for (const Edit& edit : edits.in_order) {
    if (edit.kind == EditKind::kNone) continue;
    scratch_.reset(size);
    cv::Mat scratch = as_mat(scratch_.view());
    carry_out(edit, image, scratch);
  }
  const cv::Rect erased = cv::Rect_<int64_t>(edits.erased.left, edits.erased.top,
                                             edits.erased.width, edits.erased.height);
  const auto [red, green, blue] = edits.erased_colour;
  if (!erased.empty()) image(erased) = cv::Scalar(red, green, blue);
}

}  // namespace qat
