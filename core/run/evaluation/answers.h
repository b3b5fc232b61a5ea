// A model's answers to the validation images, and what can be told from them.
#pragma once

#include <string>
#include <vector>

#include "core/run/evaluation/validation.h"

namespace qat {

struct Answer {
  int64_t label = 0;
  int64_t predicted = 0;
  std::string logits_digest;
};

struct Answers {
  Score score;              // Of all ranks.
  std::vector<Answer> own;  // For this rank's images, in order.
};

// All of these are collectives, with the same result on every rank.

Answers collect_answers(Validation& validation, const Classifier& classifier,
                        std::string_view label);

// Whether they are about as often right as the same answers would be in a shuffled order. False if
// there are too few to tell.
bool is_near_chance(const Answers& answers, int64_t classes, Group& group);

// Whether `first` is right less often than `second`, by more than the choice of images explains.
bool is_clearly_worse(const Answers& first, const Answers& second, Group& group);

// The images whose logits differ in any bit, on the ranks where that `counts`.
int64_t count_differing(const Answers& first, const Answers& second, bool counts, Group& group);

}  // namespace qat
