#include "core/report/latency.h"

#include "core/base/median.h"
#include "core/base/stopwatch.h"
#include "core/launch/activity.h"

namespace qat {

std::vector<double> median_latencies(std::span<const TimedModel> models) {
  constexpr size_t kFewestTurns = 5;
  constexpr size_t kMostTurns = 51;
  constexpr double kSecondsEach = 0.5;
  std::vector<std::vector<double>> times(models.size());
  const Stopwatch whole;
  const double seconds = kSecondsEach * static_cast<double>(models.size());
  for (size_t turn = 0; turn < (whole.seconds() < seconds ? kMostTurns : kFewestTurns); ++turn) {
    report_activity("timing the models");
    for (size_t i = 0; i < models.size(); ++i) {
      const Runner& runner = *models[i].runner;
      const at::Tensor input = runner.input_for(models[i].pixels);
      // The first run brings the weights back into the cache.
      std::ignore = runner.run(input);
      const Stopwatch watch;
      std::ignore = runner.run(input);
      times[i].push_back(1000 * watch.seconds());
    }
  }
  std::vector<double> medians(times.size());
  std::ranges::transform(times, medians.begin(), [](const auto& own) { return median(own); });
  return medians;
}

}  // namespace qat
