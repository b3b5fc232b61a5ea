#include "core/recipe/key_helpers.h"

namespace qat::schema {
namespace {

constexpr auto kInterpolationNames = names("bilinear", "bicubic");

}  // namespace

Keys data_keys(DataOptions& data) {
  Preprocessing& preprocessing = data.preprocessing;
  Augmentation& augmentation = data.augmentation;
  return {
      required(free_on_resume(
          {"root", path(data.root), "Holds `train/` and `val/`, each with one folder a class."})),
      {"image_size", integer(preprocessing.image_size, 1, kMaxImageSize),
       "The side of the model's input, in pixels."},
      {"resize_size", integer(preprocessing.resize_size, 1, 2 * kMaxImageSize),
       "Validation resizes the short side to this, then crops the centre.",
       "`image_size` * 256 / 224, rounded"},
      {"interpolation", one_of(preprocessing.interpolation, kInterpolationNames),
       "The filter for resizing, which is antialiased like Pillow's."},
      {"mean", per_channel(preprocessing.mean, kZeroToOne),
       "Subtracted from RGB values, which run from 0 to 1."},
      {"std", per_channel(preprocessing.stddev, kPositiveToOne), "What they are then divided by."},
      {"crop_scale", interval(augmentation.crop_scale, kPositiveToOne),
       "The share of an image's area that a training crop keeps."},
      {"crop_ratio", interval(augmentation.crop_ratio, kPositive),
       "A training crop's width over its height."},
      {"flip_probability", number(augmentation.flip_probability, kZeroToOne),
       "The chance that a training image is mirrored left to right."},
      used_if(data.global_batch_size == 0,
              {"batch_size", integer(data.batch_size, 1, kMaxBatchSize),
               "Images per process and per accumulated pass."}),
      used_if(
          data.global_batch_size != 0,
          {"global_batch_size", integer(data.global_batch_size, 1, kMaxBatchSize),
           "Images per step over all processes and passes, in place of `batch_size`.", "not set"}),
      free_on_resume({"eval_batch_size", integer(data.eval_batch_size, 1, kMaxBatchSize),
                      "Images per process in validation."}),
      free_on_resume({"workers", integer(data.workers, 0, kMaxThreads),
                      "Decoding threads per process. 0 chooses from the cores that it has."}),
  };
}

}  // namespace qat::schema
