// A model's answers to the validation images, and what can be told from them.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/run/evaluation/validation.h"

namespace qat {

struct Answer {
  int64_t label = 0;
  int64_t predicted = 0;
  std::string logits_digest;
};

// By the index of each image.
using ImageLogits = std::map<int64_t, at::Tensor>;

struct KnownLogits {
  ImageLogits of_float;
  ImageLogits of_int8;
};

// The images on which the report compares two models, if it probes so many. They are evenly spread,
// and so over the classes too.
std::set<int64_t> compared_images(int64_t images, int64_t probed);

struct Answers {
  Score score;              // Of all ranks.
  std::vector<Answer> own;  // For this rank's images, in order.
  ImageLogits kept;         // Of those, the ones that were asked for.
};

// All of these are collectives, with the same result on every rank.

Answers collect_answers(Validation& validation, const Classifier& classifier, const char* activity,
                        const std::set<int64_t>& kept = {});

// Whether they are about as often right as the same answers would be in a shuffled order. False if
// there are too few to tell.
bool is_near_chance(const Answers& answers, int64_t classes, Group& group);

// Whether `first` is right less often than `second`, by more than the choice of images explains.
bool is_clearly_worse(const Answers& first, const Answers& second, Group& group);

// The images whose logits differ in any bit, on the ranks where that `counts`.
int64_t count_differing(const Answers& first, const Answers& second, bool counts, Group& group);

}  // namespace qat
