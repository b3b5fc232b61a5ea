#pragma once

// The default training, chosen from the data.

#include <cstdint>
#include <string>
#include <vector>

#include "data/preprocessing.h"

namespace qat {

// The crop that fine-tuning takes where it keeps the label.
inline constexpr Augmentation kMildCrop = {.crop_scale = {0.8, 1}, .flip_probability = 0};

struct DataFacts {
  std::vector<int64_t> images_per_class;  // To train on.
  ImageSize image_size;
  int ranks = 1;
  double weight_size = 0.05;  // The root mean square of the median convolution's weights.
  // Whether a linear classifier of the pretrained features was seen to keep its answers.
  bool crops_keep_labels = false;
  bool mirrors_keep_labels = false;
  // Whether the pretrained model sees these images as it saw its own.
  bool are_familiar = false;
  bool is_for_transformer = false;
  // The fewest that any has.
  int weight_bits = 8;
  int activation_bits = 8;
};

// Both give YAML, for parse_recipe(). The first is for a model that knows the classes.
std::string quantizing_for(const DataFacts& facts);
std::string fine_tuning_for(const DataFacts& facts);

}  // namespace qat
