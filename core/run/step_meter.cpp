#include "core/run/step_meter.h"

#include <cmath>
#include <utility>

namespace qat {
namespace {

constexpr double kLossSmoothing = 0.1;
constexpr double kStarvedShare = 0.1;
constexpr double kStarvedSeconds = 1;

}  // namespace

StepMeter::StepMeter(int64_t steps, int64_t images_per_step)
    : steps_(steps), images_per_step_(static_cast<double>(images_per_step)) {}

void StepMeter::add_step(double data_s, double step_s) {
  if (++steps_done_ > 1) {
    steady_.data_s += data_s;
    steady_.step_s += step_s;
  }
  sums_.steps += 1;
  sums_.data_s += data_s;
  sums_.step_s += step_s;
}

void StepMeter::add_report(double loss, double gradient_norm) {
  // In fp16, a step that overflows is skipped.
  if (std::isfinite(gradient_norm)) {
    sums_.norms += 1;
    sums_.gradient_norm += gradient_norm;
  }
  sums_.losses += 1;
  sums_.loss += loss;
  smoothed_loss_ = std::lerp(smoothed_loss_.value_or(loss), loss, kLossSmoothing);
}

std::optional<double> StepMeter::starved_share() const {
  if (steady_.data_s < kStarvedSeconds) return std::nullopt;
  const double share = steady_.data_s / (steady_.data_s + steady_.step_s);
  return share > kStarvedShare ? std::optional(share) : std::nullopt;
}

BarState StepMeter::bar(std::string_view label) const {
  const double seconds_per_step = watch_.seconds() / static_cast<double>(steps_done_);
  return {.label = label,
          .done = steps_done_,
          .total = steps_,
          .loss = smoothed_loss_,
          .images_per_s = images_per_step_ / seconds_per_step,
          .seconds_left = seconds_left(watch_.seconds(), steps_done_, steps_)};
}

std::optional<TrainRow> StepMeter::take_row(const Moment& moment, double learning_rate) {
  if (sums_.losses == 0 || sums_.steps == 0) return std::nullopt;
  const Sums sums = std::exchange(sums_, {});
  return TrainRow{.moment = moment,
                  .loss = sums.loss / sums.losses,
                  .gradient_norm = sums.gradient_norm / sums.norms,
                  .lr = learning_rate,
                  .step_ms = 1000 * sums.step_s / sums.steps,
                  .data_ms = 1000 * sums.data_s / sums.steps,
                  .images_per_s = images_per_step_ * sums.steps / (sums.step_s + sums.data_s)};
}

}  // namespace qat
