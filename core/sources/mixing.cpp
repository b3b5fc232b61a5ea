#include "core/sources/mixing.h"

#include <ATen/ops/empty_like.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

#include "core/base/random.h"
#include "core/launch/activity.h"
#include "data/image.h"

namespace qat {
namespace {

// An epoch's other streams count up from 0, or down from the highest.
constexpr uint64_t kMixingStream = UINT64_MAX / 2;

// With shares in steps of this, a blend of bytes is exact in float, and so the same on any device.
constexpr double kShareStep = 0x1p-16;

// So many values of a blend stay in a CPU's cache.
constexpr int64_t kValuesPerCpuPiece = 1 << 17;

// Beta(alpha, alpha), as a function of Student's t, which comes from Bailey's polar method.
double draw_symmetric_beta(double alpha, Random& random) {
  const double radius = std::sqrt(std::pow(1 - random.uniform(), -1 / alpha) - 1);
  const double angle = random.uniform(0, 2 * std::numbers::pi);
  return (1 + std::sin(std::atan(radius * std::cos(angle)))) / 2;
}

// What each image of a step takes from its partner.
struct Mix {
  double share = 0;
  std::optional<CropBox> box;  // Without one, the images are blended.
};

Mix draw_mix(const MixingOptions& options, ImageSize extent, Random random) {
  const bool cuts = options.cutmix_alpha > 0 && (options.mixup_alpha == 0 || random.below(2) == 0);
  const double share =
      draw_symmetric_beta(cuts ? options.cutmix_alpha : options.mixup_alpha, random);
  if (!cuts) return {std::round(share / kShareStep) * kShareStep};
  const auto draw_span = [&](int64_t length) {
    const int64_t centre = random.below(length);
    const auto half = static_cast<int64_t>(std::sqrt(share) / 2 * static_cast<double>(length));
    const int64_t first = std::max<int64_t>(centre - half, 0);
    return std::pair(first, std::min(centre + half, length) - first);
  };
  const auto [left, width] = draw_span(extent.width);
  const auto [top, height] = draw_span(extent.height);
  return {static_cast<double>(width * height) / static_cast<double>(extent.width * extent.height),
          CropBox{left, top, width, height}};
}

// `count` images, every other one from `first`, whose partners lie likewise from `first_partner`.
struct Piece {
  int64_t first = 0;
  int64_t first_partner = 0;
  int64_t count = 0;

  [[nodiscard]] at::Tensor own(const at::Tensor& all) const { return from(first, all); }
  [[nodiscard]] at::Tensor partners(const at::Tensor& all) const {
    return from(first_partner, all);
  }
  [[nodiscard]] at::Tensor from(int64_t start, const at::Tensor& all) const {
    return all.slice(0, start, start + 2 * count, 2);
  }
};

// None is larger than the first.
std::vector<Piece> pieces_of(int64_t images, int64_t most_images) {
  std::vector<Piece> pieces;
  for (int64_t pair = 0; pair < images / 2; pair += most_images) {
    const int64_t count = std::min(most_images, images / 2 - pair);
    pieces.push_back({2 * pair, 2 * pair + 1, count});
    pieces.push_back({2 * pair + 1, 2 * pair, count});
  }
  if (images % 2 == 1) pieces.push_back({images - 1, std::max<int64_t>(images - 2, 0), 1});
  return pieces;
}

// No call takes a tensor from the host or reads a value, so the host never waits for a GPU's work.
class MixedSource final : public BatchSource {
 public:
  MixedSource(std::unique_ptr<BatchSource> source, const MixingOptions& options)
      : source_(std::move(source)), options_(options) {}

  int64_t start(const Sweep& sweep) override {
    epoch_ = sweep.epoch;
    position_ = sweep.first_position;
    return source_->start(sweep);
  }

  std::optional<StepInput> next() override {
    std::optional<StepInput> batch = source_->next();
    if (!batch || epoch_ < 0) return batch;
    const at::Tensor& images = batch->images;
    // A full queue waits for the device, and so for its collectives.
    std::optional<WaitingForPeers> waiting;
    if (!images.is_cpu()) waiting.emplace();
    if (pieces_.empty()) allocate(*batch);

    const uint64_t key = derive_key(derive_key(options_.seed, epoch_), kMixingStream);
    const Mix mix =
        draw_mix(options_, {images.size(2), images.size(1)}, Random(derive_key(key, position_)));
    position_ += images.size(0) * options_.world_size;
    mix.box ? paste(images, *mix.box) : blend(images, mix.share);
    for (const Piece& piece : pieces_) piece.own(labels_).copy_(piece.partners(batch->labels));
    return StepInput{images_, batch->labels, batch->dropout_keys, labels_,
                     shares_.fill_(mix.share)};
  }

  std::vector<std::string> take_skipped() override { return source_->take_skipped(); }

 private:
  void allocate(const StepInput& batch) {
    const int64_t count = batch.images.size(0);
    const int64_t in_cache = std::max<int64_t>(kValuesPerCpuPiece / batch.images[0].numel(), 1);
    pieces_ = pieces_of(count, batch.images.is_cpu() ? in_cache : count);
    images_ = at::empty_like(batch.images);
    labels_ = at::empty_like(batch.labels);
    shares_ = at::empty_like(batch.labels, at::kFloat);
    if (options_.mixup_alpha == 0) return;
    for (at::Tensor& floats : floats_) {
      floats = at::empty_like(batch.images.narrow(0, 0, pieces_.front().count), at::kFloat);
    }
  }

  void blend(const at::Tensor& images, double share) {
    for (const Piece& piece : pieces_) {
      const at::Tensor own = floats_[0].narrow(0, 0, piece.count).copy_(piece.own(images));
      const at::Tensor other = floats_[1].narrow(0, 0, piece.count).copy_(piece.partners(images));
      piece.own(images_).copy_(own.lerp_(other, share).round_());
    }
  }

  void paste(const at::Tensor& images, const CropBox& box) {
    const auto inside = [&](const at::Tensor& all) {
      return all.narrow(1, box.top, box.height).narrow(2, box.left, box.width);
    };
    images_.copy_(images);
    const at::Tensor from = inside(images);
    const at::Tensor to = inside(images_);
    for (const Piece& piece : pieces_) piece.own(to).copy_(piece.partners(from));
  }

  std::unique_ptr<BatchSource> source_;
  MixingOptions options_;
  int64_t epoch_ = 0;
  int64_t position_ = 0;  // Of the next step in the epoch, in images of all ranks.
  std::vector<Piece> pieces_;
  std::array<at::Tensor, 2> floats_;
  // These keep their address, for a CUDA graph.
  at::Tensor images_;
  at::Tensor labels_;
  at::Tensor shares_;
};

}  // namespace

std::unique_ptr<BatchSource> with_mixing(std::unique_ptr<BatchSource> source,
                                         const MixingOptions& options) {
  if (options.mixup_alpha == 0 && options.cutmix_alpha == 0) return source;
  return std::make_unique<MixedSource>(std::move(source), options);
}

}  // namespace qat
