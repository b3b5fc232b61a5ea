#include "core/run/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>

namespace qat {
namespace {

// Fractions of an epoch that should add up to a whole one may fall just short.
constexpr double kRounding = 1e-9;

double decayed(const Phase& phase, double elapsed, double span) {
  const ScheduleOptions& schedule = phase.schedule;
  const auto after = [&](double decays) { return phase.lr * std::pow(schedule.gamma, decays); };
  switch (schedule.kind) {
    case ScheduleKind::kConstant:
      break;
    case ScheduleKind::kStep:
      return after(std::floor(elapsed / schedule.step_epochs + kRounding));
    case ScheduleKind::kMultiStep:
      return after(
          static_cast<double>(std::ranges::count_if(schedule.milestones, [&](double milestone) {
            return milestone <= elapsed + kRounding;
          })));
    case ScheduleKind::kExponential:
      return after(std::floor(elapsed + kRounding));
    case ScheduleKind::kCosine: {
      const double warmup = schedule.warmup_epochs;
      const double fraction =
          elapsed > warmup ? std::min((elapsed - warmup) / (span - warmup), 1.0) : 0;
      return std::lerp(schedule.min_lr, phase.lr, (1 + std::cos(std::numbers::pi * fraction)) / 2);
    }
  }
  return phase.lr;
}

}  // namespace

PhaseRules rules_of(const std::vector<Phase>& phases, size_t index, bool frozen_throughout) {
  const bool frozen_norms =
      frozen_throughout ||
      std::ranges::count(std::span(phases).first(index), PhaseKind::kFreezeBn, &Phase::kind) > 0;
  return rules_of(phases[index].kind, frozen_norms, phases[index].optimizer, phases[index].lr);
}

double learning_rate(const std::vector<Phase>& phases, size_t index, double epochs_in,
                     int64_t steps_per_epoch) {
  size_t first = index;
  while (first > 0 && !phases[first].starts_schedule) --first;
  double elapsed = epochs_in;
  double span = 0;
  for (size_t i = first; i < phases.size() && (i == first || !phases[i].starts_schedule); ++i) {
    const double epochs =
        static_cast<double>(phases[i].epochs) +
        static_cast<double>(phases[i].steps) / static_cast<double>(steps_per_epoch);
    span += epochs;
    if (i < index) elapsed += epochs;
  }
  const ScheduleOptions& schedule = phases[index].schedule;
  const double warmth = elapsed < schedule.warmup_epochs
                            ? std::lerp(schedule.warmup_factor, 1, elapsed / schedule.warmup_epochs)
                            : 1;
  return warmth * decayed(phases[index], elapsed, span);
}

}  // namespace qat
