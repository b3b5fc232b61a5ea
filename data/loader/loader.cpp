#include "data/loader/loader.h"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "core/base/error.h"
#include "core/base/random.h"
#include "data/augment/transform.h"
#include "data/loader/full_scale.h"

namespace qat {
namespace {

constexpr uint64_t kAugmentationStream = 0;
constexpr uint64_t kDropoutStream = 1;
constexpr uint64_t kStandInStream = 2;
constexpr uint64_t kDecoderStream = 7;

// If half of the images are bad, this many in a row happen once in 10^19 draws.
constexpr size_t kMaxBadInARow = 64;

// The batch that next() returned last, and the one before.
constexpr int64_t kHeldBatches = 2;

template <class T>
std::shared_ptr<T> allocate_array(const LoaderOptions& options, int64_t count) {
  const size_t bytes = count * sizeof(T);
  if (options.allocate) return std::static_pointer_cast<T>(options.allocate(bytes));
  const auto array = std::make_shared_for_overwrite<T[]>(count);
  return {array, array.get()};
}

struct Progress {
  int64_t finished = 0;
  std::exception_ptr error;
  int64_t error_position = 0;

  // Keeps the first error in the batch's order, so the message does not depend on timing.
  void record(int64_t position, const std::exception_ptr& failure) {
    ++finished;
    if (failure && (!error || position < error_position)) {
      error = failure;
      error_position = position;
    }
  }
};

// The memory of one batch.
struct Slot {
  std::shared_ptr<uint8_t> pixels;
  std::shared_ptr<int64_t> labels;
  std::shared_ptr<int64_t> keys;
  std::vector<std::vector<std::string>> skipped;  // For each position, why images were skipped.
  std::vector<EncodedCrop> encoded;
  Progress progress;
};

struct Place {
  int64_t batch = 0;
  int64_t position = 0;
};

}  // namespace

// Ahead are at least two batches, and two images a worker, so that one slow image idles no other.
int64_t batches_in_memory(int64_t max_batch_size, int workers) {
  const int64_t images = 2 * int64_t{workers};
  return kHeldBatches + std::max<int64_t>(2, (images + max_batch_size - 1) / max_batch_size);
}

// Batch b of the plan is made in slot b % slots of a ring.
class Loader::Pipeline {
 public:
  Pipeline(const ImageFolder& images, LoaderOptions options)
      : images_(images),
        options_(std::move(options)),
        cache_(options_.cache_bytes),
        flawless_bytes_(options_.offered_share > 0 ? images.size() : 0) {
    if (options_.workers < 1 || options_.max_batch_size < 1) {
      throw RunError("cannot load batches of {} with {} workers", options_.max_batch_size,
                     options_.workers);
    }
    ring_.resize(batches_in_memory(options_.max_batch_size, options_.workers));
    for (Slot& slot : ring_) {
      slot.pixels = allocate_array<uint8_t>(options_, options_.max_batch_size * image_bytes());
      slot.labels = allocate_array<int64_t>(options_, options_.max_batch_size);
      slot.keys = allocate_array<int64_t>(options_, options_.max_batch_size);
      slot.skipped.resize(options_.max_batch_size);
      if (options_.offered_share > 0) slot.encoded.resize(options_.max_batch_size);
    }
    for (int worker = 0; worker < options_.workers; ++worker) {
      workers_.emplace_back([this](const std::stop_token& stop) { work(stop); });
    }
  }

  void start(BatchPlan plan, bool edits) {
    for (const std::vector<PlannedImage>& batch : plan) {
      if (batch.empty() || std::ssize(batch) > options_.max_batch_size) {
        throw RunError("cannot load a batch of {} images; the loader was made for 1 to {}",
                       batch.size(), options_.max_batch_size);
      }
    }
    std::unique_lock lock(mutex_);
    unclaimed_.batch = std::ssize(plan_);
    work_done_.wait(lock, [&] { return busy_workers_ == 0; });
    for (Slot& slot : ring_) slot.progress = {};
    plan_ = std::move(plan);
    edits_ = edits;
    unclaimed_ = {};
    delivered_ = 0;
    work_available_.notify_all();
  }

  std::optional<Batch> next() {
    std::unique_lock lock(mutex_);
    if (delivered_ == std::ssize(plan_)) return std::nullopt;
    const int64_t batch = delivered_++;
    work_available_.notify_all();
    const int64_t size = std::ssize(plan_[batch]);
    Slot& slot = slot_of(batch);
    work_done_.wait(lock, [&] { return slot.progress.finished == size; });
    const Progress progress = std::exchange(slot.progress, {});
    if (progress.error) std::rethrow_exception(progress.error);
    return Batch{.pixels = slot.pixels.get(),
                 .labels = slot.labels.get(),
                 .keys = slot.keys.get(),
                 .size = account_for_skipped(slot, size),
                 .extent = options_.preprocessing.image_size,
                 .encoded = std::span(slot.encoded).first(slot.encoded.empty() ? 0 : size)};
  }

  std::vector<std::string> take_skipped() { return std::exchange(skipped_, {}); }

 private:
  [[nodiscard]] int64_t image_bytes() const {
    return options_.preprocessing.image_size.area() * kImageChannels;
  }

  Slot& slot_of(int64_t batch) { return ring_[batch % ring_.size()]; }

  [[nodiscard]] bool has_work() const {
    const int64_t released = std::max<int64_t>(delivered_ - kHeldBatches, 0);
    return unclaimed_.batch < std::min(std::ssize(plan_), released + std::ssize(ring_));
  }

  Place claim() {
    const Place place = unclaimed_;
    if (++unclaimed_.position == std::ssize(plan_[place.batch])) {
      unclaimed_ = {.batch = place.batch + 1};
    }
    return place;
  }

  // Closes the gaps that skipped images left, and returns how many images remain.
  int64_t account_for_skipped(const Slot& slot, int64_t size) {
    int64_t kept = 0;
    for (int64_t position = 0; position < size; ++position) {
      const std::vector<std::string>& skipped = slot.skipped[position];
      skipped_.insert(skipped_.end(), skipped.begin(), skipped.end());
      if (!skipped.empty() && !options_.augmentation) continue;
      if (kept != position) {
        std::copy_n(slot.pixels.get() + position * image_bytes(), image_bytes(),
                    slot.pixels.get() + kept * image_bytes());
        slot.labels.get()[kept] = slot.labels.get()[position];
        slot.keys.get()[kept] = slot.keys.get()[position];
      }
      ++kept;
    }
    return kept;
  }

  // The file is sound, so skipping it is no answer.
  void require_known_white(int64_t index, const ImageHeader& header) {
    std::call_once(surveyed_, [&] { uses_sixteen_bits_ = uses_sixteen_bits(images_); });
    if (!uses_sixteen_bits_ || header.wide_peak > 0)
      throw InputError("{}", ask_for_full_scale(images_.path(index), header));
  }

  std::optional<Handover> handover_for(Place place, int64_t index) {
    if (options_.offered_share == 0) return std::nullopt;
    EncodedCrop& crop = slot_of(place.batch).encoded[place.position];
    crop.jpeg.clear();
    Random lot(derive_key(plan_[place.batch][place.position].key, kDecoderStream));
    if (lot.uniform() >= options_.offered_share) return std::nullopt;
    return Handover{options_.other_decoder_takes, flawless_bytes_[index], crop};
  }

  // Runs without the lock: the place is this worker's alone, and start() waits for busy workers.
  void load(Place place, Transform& transform) {
    const PlannedImage& sample = plan_[place.batch][place.position];
    Slot& slot = slot_of(place.batch);
    slot.keys.get()[place.position] = static_cast<int64_t>(derive_key(sample.key, kDropoutStream));
    std::vector<std::string>& skipped = slot.skipped[place.position];
    skipped.clear();
    Random stand_ins(derive_key(sample.key, kStandInStream));
    for (int64_t index = sample.index; skipped.size() < kMaxBadInARow;
         index = stand_ins.below(images_.size())) {
      ImageHeader header;
      const std::optional<Handover> handover = handover_for(place, index);
      try {
        slot.labels.get()[place.position] = images_.label(index);
        header = transform.apply(
            images_.file(index), Random(derive_key(sample.key, kAugmentationStream)),
            slot.pixels.get() + place.position * image_bytes(), handover ? &*handover : nullptr);
      } catch (const InputError& error) {
        if (options_.bad_images == BadImages::kStop) {
          throw InputError(
              "{}. qat-train check-data lists all bad images, and "
              "data.bad_images: skip (in eval, --skip-bad-images) passes over them",
              error.what());
        }
        skipped.emplace_back(error.what());
        if (!options_.augmentation) return;
        continue;
      }
      if (is_dim(header)) require_known_white(index, header);
      return;
    }
    throw InputError("{} images in a row are bad, which is too many to skip. The first is {}",
                     skipped.size(), skipped.front());
  }

  std::exception_ptr try_to_load(Place place, Transform& transform) {
    try {
      load(place, transform);
    } catch (...) {
      return std::current_exception();
    }
    return nullptr;
  }

  void work(const std::stop_token& stop) {
    Transform transform(options_.preprocessing, options_.augmentation,
                        options_.cache_bytes > 0 ? &cache_ : nullptr);
    std::unique_lock lock(mutex_);
    while (work_available_.wait(lock, stop, [&] { return has_work(); }) && !stop.stop_requested()) {
      const Place place = claim();
      transform.allow_edits(edits_);
      ++busy_workers_;
      lock.unlock();
      const std::exception_ptr error = try_to_load(place, transform);
      lock.lock();
      --busy_workers_;
      Progress& progress = slot_of(place.batch).progress;
      progress.record(place.position, error);
      const bool batch_done = progress.finished == std::ssize(plan_[place.batch]);
      if (batch_done || (busy_workers_ == 0 && !has_work())) work_done_.notify_one();
    }
  }

  const ImageFolder& images_;
  const LoaderOptions options_;
  ImageCache cache_;
  std::vector<std::atomic<uint32_t>> flawless_bytes_;  // For each image, as in Handover.
  std::vector<std::string> skipped_;                   // Workers never touch it.
  std::once_flag surveyed_;
  bool uses_sixteen_bits_ = false;

  std::mutex mutex_;  // Guards what follows, apart from the slots' arrays.
  std::condition_variable_any work_available_;
  std::condition_variable work_done_;
  std::vector<Slot> ring_;
  BatchPlan plan_;
  bool edits_ = true;
  Place unclaimed_;        // The next image that a worker will take.
  int64_t delivered_ = 0;  // The batches that next() has been called for.
  int busy_workers_ = 0;

  std::vector<std::jthread> workers_;  // Last, so that they stop before the rest is destroyed.
};

Loader::Loader(const ImageFolder& images, LoaderOptions options)
    : pipeline_(std::make_unique<Pipeline>(images, std::move(options))) {}

Loader::Loader(Loader&&) noexcept = default;
Loader& Loader::operator=(Loader&&) noexcept = default;
Loader::~Loader() = default;

void Loader::start(BatchPlan plan, bool edits) { pipeline_->start(std::move(plan), edits); }

std::optional<Batch> Loader::next() { return pipeline_->next(); }

std::vector<std::string> Loader::take_skipped() { return pipeline_->take_skipped(); }

}  // namespace qat
