#include "core/log/verdict.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <regex>

#include "core/base/random.h"
#include "tests/run/scores.h"

namespace qat::testing {
namespace {

using Catch::Matchers::ContainsSubstring;

Outcome outcome_of(Score score, int64_t classes, std::vector<double> losses = {1, 0.5, 0.5, 0.5}) {
  return {.handed = std::move(score),
          .class_names = std::vector<std::string>(classes, "c"),
          .losses = std::move(losses),
          .steps = 300,
          .longer = "phases.float.epochs=8",
          .learns_labels = true};
}

bool is_called_useless(const Score& score, int64_t classes) {
  return judge(outcome_of(score, classes)).headline.find("useless") != std::string::npos;
}

TEST_CASE("guessing is called useless, and a working model is not, at any size") {
  Random random(1);
  int trials = 0;
  int fooled = 0;
  for (const int64_t classes : {2, 3, 10, 100}) {
    for (const int64_t each : {1, 3, 10, 50}) {
      const auto in_turn = [&](int64_t image) { return image % classes; };
      const auto any = [&](int64_t) { return random.below(classes); };
      for (int trial = 0; trial < 50; ++trial, ++trials) {
        fooled += is_called_useless(answers_of(classes * each, in_turn, any), classes) ? 0 : 1;
      }
      const auto good = [&](int64_t label) { return random.uniform() < 0.9 ? label : any(label); };
      if (classes * each >= 20)
        CHECK_FALSE(is_called_useless(answers_of(classes * each, in_turn, good), classes));
    }
  }
  CHECK(fooled < trials / 100);
}

TEST_CASE("naming the commonest class is useless, however often that is right") {
  const auto rare_one = [](int64_t image) { return int64_t{image % 31 == 0}; };
  const Score lazy = answers_of(310, rare_one, [](int64_t) { return int64_t{0}; });
  CHECK_THAT(judge(outcome_of(lazy, 2)).headline,
             ContainsSubstring("is useless") && ContainsSubstring("96.8%"));
  CHECK_FALSE(is_called_useless(answers_of(31, rare_one, std::identity()), 2));
  const Score one_miss = answers_of(31, rare_one, [](int64_t) { return int64_t{0}; });
  CHECK_THAT(judge(outcome_of(one_miss, 2)).headline, ContainsSubstring("may be useless"));
}

TEST_CASE("the cost of quantizing lies in its interval about 19 times in 20") {
  Random random(2);
  int covered = 0;
  for (int trial = 0; trial < 400; ++trial) {
    const auto in_turn = [](int64_t image) { return image % 2; };
    const Score floats = answers_of(
        200, in_turn, [&](int64_t label) { return random.uniform() < 0.8 ? label : 1 - label; });
    // A tenth of the answers flip: 8 points are lost, and 2 won.
    size_t image = 0;
    Outcome outcome = outcome_of(answers_of(200, in_turn,
                                            [&](int64_t) {
                                              return floats.predictions[image++] ^
                                                     (random.uniform() < 0.1 ? 1 : 0);
                                            }),
                                 2);
    outcome.float_model = floats;
    const std::string sentence = judge(outcome).reasons.at(1);
    std::smatch found;
    REQUIRE(std::regex_search(sentence, found,
                              std::regex(R"((cost|gained) (\S+) points.* take (\S+)\.)")));
    const double cost = (found[1] == "cost" ? 1 : -1) * std::stod(found[2]);
    covered += std::abs(cost - 6) <= std::stod(found[3]) ? 1 : 0;
  }
  CHECK(covered > 368);
  CHECK(covered < 394);
}

TEST_CASE("the validation loss tells improving from overfitting, and sets what to try next") {
  const Score good = answers_of(100, [](int64_t image) { return image % 2; }, std::identity());
  const RunVerdict improving = judge(outcome_of(good, 2, {1, 0.8, 0.6, 0.4}));
  CHECK_THAT(improving.reasons.back(), ContainsSubstring("still improving:"));
  CHECK_THAT(improving.next, ContainsSubstring("--set phases.float.epochs=8"));
  const RunVerdict overfitting = judge(outcome_of(good, 2, {1, 0.4, 0.5, 0.7}));
  CHECK_THAT(overfitting.reasons.back(),
             ContainsSubstring("overfitting: its validation loss rose from 0.400 to 0.700"));
  CHECK_THAT(overfitting.next, ContainsSubstring("training.patience"));
  CHECK_THAT(judge(outcome_of(good, 2)).reasons.back(), ContainsSubstring("levelled off"));
  Outcome smoothed = outcome_of(good, 2, {0.004, 0.03, 0.05, 0.057});
  smoothed.label_smoothing = 0.1;
  CHECK_THAT(judge(smoothed).reasons.back(), ContainsSubstring("levelled off"));
}

}  // namespace
}  // namespace qat::testing
