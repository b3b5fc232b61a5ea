#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/augment/handover.h"
#include "data/index/image_folder.h"
#include "data/loader/sampling.h"
#include "data/preprocessing.h"

namespace qat {

struct Batch {
  const uint8_t* pixels = nullptr;  // NHWC, RGB, not yet normalized.
  const int64_t* labels = nullptr;
  const int64_t* keys = nullptr;  // For dropout; independent of the augmentation's random numbers.
  int64_t size = 0;
  ImageSize extent;
  // For each image, if the options hand some over. One that has a JPEG here has no pixels yet.
  std::span<const EncodedCrop> encoded;
};

struct LoaderOptions {
  Preprocessing preprocessing;
  std::optional<Augmentation> augmentation;  // Without it: resize, then crop the centre.
  int64_t max_batch_size = 1;
  int workers = 1;
  // To skip an image is to put another in its place if there is an augmentation, so that ranks keep
  // in step, and else to shorten its batch, even to nothing. Both depend on the sample alone.
  BadImages bad_images = BadImages::kStop;
  int64_t cache_bytes = 0;  // For decoded images, if there is an augmentation.
  // If set, the constructor takes all batch memory from it: pinned memory for a GPU, say.
  std::function<std::shared_ptr<void>(size_t bytes)> allocate;
  // With an augmentation, this share of the images is offered to another decoder. Their keys say
  // which, so no thread or rank affects that.
  double offered_share = 0;
  JpegFilter other_decoder_takes;
};

// How many batches a loader keeps memory for.
int64_t batches_in_memory(int64_t max_batch_size, int workers);

// Prepares batches ahead of their use. Worker threads share the work image by image, so even the
// first batch has all of them. One thread at a time may call the methods.
class Loader {
 public:
  // `images` must outlive the loader.
  Loader(const ImageFolder& images, LoaderOptions options);
  Loader(ImageFolder&&, LoaderOptions) = delete;
  Loader(Loader&&) noexcept;
  Loader& operator=(Loader&&) noexcept;
  ~Loader();

  // Abandons what is left of the plan before, and ends the life of its batches. Without
  // `edits`, the augmentation leaves out its policy and its erasing.
  void start(BatchPlan plan, bool edits = true);

  // The plan's next batch, or nothing after its last. The batch stays valid until the second
  // following call, so an upload may still be reading it while the next one is fetched.
  // If one of its images failed, throws that error instead; the batches after it are unharmed.
  std::optional<Batch> next();

  // Why each image was skipped, in the batches that next() has returned since the last call.
  std::vector<std::string> take_skipped();

 private:
  class Pipeline;
  std::unique_ptr<Pipeline> pipeline_;
};

}  // namespace qat
