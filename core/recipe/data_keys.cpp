#include "core/base/error.h"
#include "core/base/text.h"
#include "core/recipe/key_helpers.h"
#include "core/recipe/map_reader.h"
#include "core/recipe/nested_values.h"

namespace qat::schema {
namespace {

constexpr auto kInterpolationNames = names("bilinear", "bicubic");
constexpr auto kCropModeNames = names("center", "squash", "border");
constexpr auto kPolicyNames = names("none", "rand", "trivial");
constexpr auto kHeadNames = names("whole", "subset");
constexpr auto kBadImageNames = names("stop", "skip");
constexpr auto kDecoderNames = names("auto", "cpu", "gpu");
constexpr auto kCaseVariantNames = names("stop", "merge", "keep");

Value channel_order(Channels& channels) {
  Value value = one_of(channels, kChannelNames);
  value.read = [&channels, read = value.read](const Node& node) {
    if (lower_case(trim(node.text)) != "gray") return read(node);
    channels = Channels::kGrey;
    return true;
  };
  return value;
}

Value augment_map(Augmentation& augmentation) {
  Value value = map_of(kAugmentKey, [&augmentation] { return augment_keys(augmentation); });
  // The policy comes first, since it decides whether there is a magnitude.
  value.read = [&augmentation, read_all = value.read](const Node& node) {
    if (const Node* policy = node.find("policy")) {
      read_value(*policy, kAugmentKey, augment_keys(augmentation).front());
    }
    return read_all(node);
  };
  return value;
}

}  // namespace

Keys augment_keys(Augmentation& augmentation) {
  // At this, every image is already mixed nearly half and half.
  constexpr Range kAlpha = {.high = 100};
  constexpr int64_t kMaxRepeats = 64;
  return {
      {"policy", one_of(augmentation.policy, kPolicyNames),
       "RandAugment, with two operations an image, or TrivialAugmentWide."},
      {.name = "magnitude",
       .value = integer(augmentation.magnitude, 0, kMaxMagnitude),
       .help = "The strength of each operation.",
       .only_for = {"rand"},
       .in_use = augmentation.policy == AugmentPolicy::kRand},
      {"erase", number(augmentation.erase_probability, kZeroToOne),
       "The chance that a box of an image is filled with the colour of `data.mean`."},
      {"mixup", number(augmentation.mixup_alpha, kAlpha),
       "The alpha of mixup, which blends pairs of images and their labels. 0 is off."},
      {"cutmix", number(augmentation.cutmix_alpha, kAlpha),
       "The alpha of CutMix, which swaps a box between them. With both, each step takes one of the "
       "two."},
      {"repeats", integer(augmentation.repeats, 1, kMaxRepeats),
       "How often a step holds each of its images, augmented anew each time."},
  };
}

Keys data_keys(DataOptions& data) {
  DataLayout& layout = data.layout;
  Preprocessing& preprocessing = data.preprocessing;
  Augmentation& augmentation = data.augmentation;
  return {
      free_on_resume({"root", optional_path(data.root),
                      "Holds one folder a class, or `train/` and perhaps `val/`. The next five "
                      "paths, if relative, start here.",
                      "required, unless `train` is set"}),
      free_on_resume({"train", optional_path(layout.train.images),
                      "The training images: a folder, a file that lists them, or shards.",
                      "`train`"}),
      free_on_resume({"val", optional_path(layout.validation.images),
                      "The validation images: a folder, a file that lists them, or shards.",
                      "`val`"}),
      free_on_resume({"train_labels", optional_path(layout.train.labels),
                      "A file with the class of each image in a flat `train` folder."}),
      free_on_resume({"val_labels", optional_path(layout.validation.labels),
                      "A file with the class of each image in a flat `val` folder.",
                      "ImageNet's own, if it is there"}),
      free_on_resume({"classes", optional_path(layout.classes),
                      "The classes in the order of the pretrained outputs: a file with one a line, "
                      "or a folder of class folders.",
                      "the sorted classes of `train`"}),
      free_on_resume({"image_column", optional_text(layout.columns.image),
                      "The column of a list or label file that holds the images.",
                      "found from the header"}),
      free_on_resume({"label_column", optional_texts(layout.columns.label),
                      "The column with the classes, or several one-hot columns. The images' own "
                      "column means their folders.",
                      "found from the header"}),
      free_on_resume({"split_column", optional_text(layout.columns.split),
                      "The column that says `train`, `val` or `test`.", "found from the header"}),
      free_on_resume({"allow_overlap", boolean(layout.allow_overlap),
                      "Whether a file may be in both splits."}),
      free_on_resume({"case_variants", one_of(layout.case_variants, kCaseVariantNames),
                      "Whether names that differ only in letter case stop the run, are one class, "
                      "or are two."}),
      {"head", one_of(data.head, kHeadNames),
       "Whether the model keeps an output for all of `classes`, or for those with training "
       "images."},
      {"val_fraction",
       number(data.val_fraction, {.high = 1, .excludes_low = true, .excludes_high = true}),
       "The share of each class that is [held out](data.md#without-a-validation-split) where there "
       "is no validation split."},
      {"epoch_fraction", number(data.epoch_fraction, kPositiveToOne),
       "The share of the training images in an epoch, drawn anew for each."},
      free_on_resume(
          {"bad_images", one_of(data.bad_images, kBadImageNames),
           "Whether a picture that cannot be used stops the run, or is skipped and counted."}),
      {"exif_rotation", boolean(preprocessing.exif_rotation),
       "Whether photos are turned as their EXIF tag says. torchvision does not turn them."},
      {"full_scale", integer(preprocessing.full_scale, 0, kMaxFullScale),
       "The value that is white in images of over 8 bits, such as 4095. 0 asks the files."},
      {"image_size", image_extent(preprocessing.image_size, kMaxImageSize),
       "The size of the model's input, in pixels."},
      {"resize_size", image_extent(preprocessing.resize_size, 2 * kMaxImageSize),
       "Validation resizes an image until it just covers this, then crops the centre.",
       "`image_size` * 256 / 224, rounded"},
      {"crop_mode", one_of(preprocessing.crop_mode, kCropModeNames),
       "Instead, `squash` stretches it to that size, and `border` fits all of it within, as in "
       "timm."},
      {"interpolation", one_of(preprocessing.interpolation, kInterpolationNames),
       "The filter for resizing, which is antialiased like Pillow's."},
      {"channels", channel_order(preprocessing.channels),
       "What the model takes of an image. Grey is that of Pillow's `convert(\"L\")`."},
      {"mean", per_channel(preprocessing.mean, kZeroToOne),
       "Subtracted from the values, which run from 0 to 1, in the order of `channels`. The default "
       "follows that order."},
      {"std", per_channel(preprocessing.stddev, kPositiveToOne),
       "What they are then divided by. 1/255 gives levels of 0 to 255."},
      {"crop_scale", interval(augmentation.crop_scale, kPositiveToOne),
       "The share of an image's area that a training crop keeps."},
      {"crop_ratio", interval(augmentation.crop_ratio, kPositive),
       "A training crop's width over its height, as a multiple of the input's, or with `squash` of "
       "the image's."},
      {"flip_probability", number(augmentation.flip_probability, kZeroToOne),
       "The chance that a training image is mirrored left to right."},
      {"augment", augment_map(augmentation),
       "What follows the crop and the flip; see [Augmentation](data.md#augmentation).",
       "see below"},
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
      free_on_resume({"decoder", one_of(data.decoder, kDecoderNames),
                      "What decodes the training JPEGs on a GPU host. `auto` gives the GPU "
                      "`gpu_share` of them."}),
      {"gpu_share", number(data.gpu_share, kZeroToOne),
       "The share of the training images that `decoder: auto` offers to a GPU."},
      free_on_resume({"cache_mb", integer(data.cache_mb, 0, kMaxCount),
                      "Memory per process for decoded training images. It changes no result."}),
  };
}

void require_data_paths(const DataOptions& data, const std::string& origin) {
  if (data.root.empty() && data.layout.train.images.empty()) {
    throw InputError("{}: data.root is missing. It must be a path, unless data.train is set",
                     origin);
  }
}

}  // namespace qat::schema
