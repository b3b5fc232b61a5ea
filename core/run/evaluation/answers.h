// A model's answers to the validation images, and what can be told from them.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/run/evaluation/validation.h"

namespace qat {

// By the index of each image.
using ImageLogits = std::map<int64_t, at::Tensor>;

struct KnownLogits {
  ImageLogits of_float;
  ImageLogits of_int8;
};

// The images on which the report compares two models, if it probes so many.
std::set<int64_t> compared_images(int64_t images, int64_t probed);

struct Answers {
  Score score;                       // Of all ranks.
  std::vector<std::string> digests;  // Of the logits of this rank's images, in order.
  ImageLogits kept;                  // Of those, the ones that were asked for.
};

// A collective.
Answers collect_answers(Validation& validation, const Classifier& classifier, const char* activity,
                        const std::set<int64_t>& kept = {});

// Whether its answers are about as often right as the same answers would be in a shuffled order.
// False if there are too few to tell.
bool is_near_chance(const Score& score, int64_t classes);

// Whether `first` is right less often than `second`, by more than the choice of images explains.
bool is_clearly_worse(const Score& first, const Score& second);

// A collective: how far the logits that `first` has kept are from those of `second`, as a share of
// how far those spread about each image's mean.
double logit_distance(const Answers& first, const Answers& second, Group& group);

// A collective: the images whose logits differ in any bit, on the ranks where that `counts`.
int64_t count_differing(const Answers& first, const Answers& second, bool counts, Group& group);

}  // namespace qat
