#include "core/run/memory_need.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

namespace qat {
namespace {

using Catch::Matchers::ContainsSubstring;

TEST_CASE("a memory limit is met by the largest batch that keeps the step") {
  const MemoryNeed need = {.held = 200e6,
                           .pass = {100e6, 50e6, 96},
                           .validation = {300e6, 10e6, 64},
                           .fitting = {300e6, 4e6, 512}};
  const Batching batching = {.images_per_step = 192, .images_per_rank = 96, .passes = 1};
  Recipe recipe;
  const auto judged = [&](int64_t megabytes, bool resumes = false) {
    return judge_memory(need, 2, megabytes * 1'000'000, recipe, batching, resumes);
  };
  CHECK(judged(10'200).empty());
  CHECK_THAT(judged(10'000), ContainsSubstring("warning: this run needs about 10.20 GB") &&
                                 ContainsSubstring("batch_size: 48, training.accumulation: 2."));
  CHECK_THROWS_WITH(judged(2'000),
                    ContainsSubstring("allows 2.00 GB. It fits with data.batch_size: 12, "
                                      "training.accumulation: 8, data.eval_batch_size: 40, "
                                      "quantization.calibration_images: 192. Or raise"));
  CHECK_THROWS_WITH(judged(2'000, true), ContainsSubstring("A new run fits with"));
  CHECK_THROWS_WITH(judged(900), ContainsSubstring("allows 0.90 GB. Raise"));
  const MemoryNeed of_validation = {.validation = need.validation};
  CHECK_THROWS_WITH(judge_memory(of_validation, 1, 500'000'000, recipe, batching, true),
                    ContainsSubstring("It fits with data.eval_batch_size: 15."));
  recipe.data.global_batch_size = 192;
  CHECK_THROWS_WITH(judged(6'000), ContainsSubstring("It fits with training.accumulation: 2."));
}

}  // namespace
}  // namespace qat
