#include "data/augment/edits.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace qat {
namespace {

// Both policies draw evenly from these.
enum class Operation : uint8_t {
  kIdentity,
  kShearX,
  kShearY,
  kShiftX,
  kShiftY,
  kRotate,
  kBrightness,
  kSaturation,
  kContrast,
  kSharpness,
  kPosterize,
  kSolarize,
  kAutoContrast,
  kEqualize,
};
constexpr int64_t kOperations = static_cast<int64_t>(Operation::kEqualize) + 1;

// How far each operation goes at the highest magnitude.
struct Reach {
  double shear = 0;
  double shift_across = 0;  // In pixels.
  double shift_down = 0;
  double degrees = 0;
  double factor = 0;  // From 1.
  double dropped_bits = 0;
};

constexpr Reach kTrivialReach = {.shear = 0.99,
                                 .shift_across = 32,
                                 .shift_down = 32,
                                 .degrees = 135,
                                 .factor = 0.99,
                                 .dropped_bits = 6};

Reach rand_reach(ImageSize size) {
  return {.shear = 0.3,
          .shift_across = static_cast<double>(size.width) * 150 / 331,
          .shift_down = static_cast<double>(size.height) * 150 / 331,
          .degrees = 30,
          .factor = 0.9,
          .dropped_bits = 4};
}

constexpr int kEraseAttempts = 10;
constexpr std::array<double, 2> kErasedShare = {0.02, 0.33};
constexpr std::array<double, 2> kErasedRatio = {0.3, 3.3};

// torch.linspace(first, last, 31)[magnitude]. Its rounding errors decide some whole shifts and
// thresholds, so they are kept.
double at_magnitude(double first, double last, int64_t magnitude) {
  const auto from = static_cast<float>(first);
  const auto to = static_cast<float>(last);
  const float step = (to - from) / kMaxMagnitude;
  return magnitude < kMaxMagnitude / 2
             ? std::fma(step, static_cast<float>(magnitude), from)
             : std::fma(-step, static_cast<float>(kMaxMagnitude - magnitude), to);
}

Edit warp(const std::array<double, 6>& matrix) {
  if (matrix == std::array<double, 6>{1, 0, 0, 0, 1, 0}) return {};
  Edit edit = {.kind = EditKind::kWarp};
  std::ranges::transform(matrix, edit.matrix.begin(),
                         [](double value) { return static_cast<float>(value); });
  return edit;
}

// Anticlockwise, about the centre.
Edit rotation(double degrees, ImageSize size) {
  const double radians = degrees * std::numbers::pi / 180;
  const double cos = std::cos(radians);
  const double sin = std::sin(radians);
  const double x = static_cast<double>(size.width - 1) / 2;
  const double y = static_cast<double>(size.height - 1) / 2;
  return warp({cos, -sin, x * (1 - cos) + y * sin, sin, cos, y * (1 - cos) - x * sin});
}

Edit unless_neutral(EditKind kind, double amount, double neutral) {
  return amount == neutral ? Edit() : Edit{kind, static_cast<float>(amount)};
}

Edit draw_edit(const Reach& reach, int64_t magnitude, ImageSize size, Random& random) {
  const auto up_to = [&](double most) { return at_magnitude(0, most, magnitude); };
  const auto operation = static_cast<Operation>(random.below(kOperations));
  const double sign = random.below(2) == 0 ? 1 : -1;
  const double shear = sign * up_to(reach.shear);
  const auto shift = [&](double most) { return sign * std::trunc(up_to(most)); };
  const double factor = 1 + sign * up_to(reach.factor);
  switch (operation) {
    case Operation::kIdentity:
      break;
    // A shear is about the image's corner, which is half a pixel from the first pixel's centre.
    case Operation::kShearX:
      return warp({1, shear, shear / 2, 0, 1, 0});
    case Operation::kShearY:
      return warp({1, 0, 0, shear, 1, shear / 2});
    case Operation::kShiftX:
      return warp({1, 0, -shift(reach.shift_across), 0, 1, 0});
    case Operation::kShiftY:
      return warp({1, 0, 0, 0, 1, -shift(reach.shift_down)});
    case Operation::kRotate:
      return rotation(sign * up_to(reach.degrees), size);
    case Operation::kBrightness:
      return unless_neutral(EditKind::kBrightness, factor, 1);
    case Operation::kSaturation:
      return unless_neutral(EditKind::kSaturation, factor, 1);
    case Operation::kContrast:
      return unless_neutral(EditKind::kContrast, factor, 1);
    case Operation::kSharpness:
      return unless_neutral(EditKind::kSharpness, factor, 1);
    case Operation::kPosterize:
      return unless_neutral(EditKind::kPosterize, 8 - std::round(up_to(reach.dropped_bits)), 8);
    case Operation::kSolarize:
      return {EditKind::kSolarize, static_cast<float>(UINT8_MAX * at_magnitude(1, 0, magnitude))};
    case Operation::kAutoContrast:
      return {EditKind::kAutoContrast};
    case Operation::kEqualize:
      return {EditKind::kEqualize};
  }
  return {};
}

CropBox draw_erased_box(ImageSize size, Random& random) {
  for (int attempt = 0; attempt < kEraseAttempts; ++attempt) {
    const double area =
        static_cast<double>(size.area()) * random.uniform(kErasedShare[0], kErasedShare[1]);
    const double ratio =
        std::exp(random.uniform(std::log(kErasedRatio[0]), std::log(kErasedRatio[1])));
    const int64_t height = std::llrint(std::sqrt(area * ratio));
    const int64_t width = std::llrint(std::sqrt(area / ratio));
    if (height >= size.height || width >= size.width) continue;
    const int64_t top = random.below(size.height - height + 1);
    const int64_t left = random.below(size.width - width + 1);
    return {.left = left, .top = top, .width = width, .height = height};
  }
  return {};
}

}  // namespace

Edits draw_edits(const Augmentation& augmentation, const Preprocessing& preprocessing,
                 Random& random) {
  Edits edits;
  const ImageSize size = preprocessing.image_size;
  if (augmentation.policy == AugmentPolicy::kRand) {
    for (Edit& edit : edits.in_order) {
      edit = draw_edit(rand_reach(size), augmentation.magnitude, size, random);
    }
  } else if (augmentation.policy == AugmentPolicy::kTrivial) {
    const int64_t magnitude = random.below(kMaxMagnitude + 1);
    edits.in_order[0] = draw_edit(kTrivialReach, magnitude, size, random);
  }
  if (augmentation.erase_probability > 0 && random.uniform() < augmentation.erase_probability) {
    edits.erased = draw_erased_box(size, random);
    // torchvision erases after it normalizes, with 0.
    edits.erased_colour = preprocessing.mean_as_rgb();
  }
  return edits;
}

}  // namespace qat
