#pragma once

#include <optional>

#include "core/base/stopwatch.h"
#include "core/log/console.h"
#include "core/log/metrics.h"

namespace qat {

// The running figures of one epoch, for the bar and for the rows of the log.
class StepMeter {
 public:
  StepMeter(int64_t steps, int64_t images_per_step);

  void add_step(double data_s, double step_s);
  // A GPU reports a step's loss after the next one has started.
  void add_report(double loss, double gradient_norm);

  [[nodiscard]] BarState bar(std::string_view label) const;
  // The means since the last row, or nothing if no loss has come in since.
  std::optional<TrainRow> take_row(const Moment& moment, double learning_rate);
  // The share of the time that went to waiting for images, once that is clearly too large.
  [[nodiscard]] std::optional<double> starved_share() const;

 private:
  struct Sums {
    double steps = 0;
    double data_s = 0;
    double step_s = 0;
    double losses = 0;
    double loss = 0;
    double norms = 0;
    double gradient_norm = 0;
  };

  int64_t steps_;
  double images_per_step_;
  int64_t steps_done_ = 0;
  Stopwatch watch_;
  std::optional<double> smoothed_loss_;
  Sums sums_;
  Sums steady_;  // Without the first step, which always waits for its images.
};

}  // namespace qat
