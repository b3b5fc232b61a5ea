#include "core/hub/progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include <utility>

namespace qat::hub {
namespace {

constexpr int64_t kSmallestShown = 1'000'000;
constexpr double kTerminalIntervalS = 0.1;
constexpr double kLogIntervalS = 10;

}  // namespace

Progress::Progress(std::string label, int64_t start, int64_t total, bool shown)
    : label_(std::move(label)),
      total_(total),
      shown_(shown && total >= kSmallestShown),
      on_terminal_(isatty(STDERR_FILENO) != 0) {
  if (shown_ && on_terminal_) fmt::print(stderr, "downloading {}\n", label_);
  show(start);
}

Progress::~Progress() {
  if (shown_ && on_terminal_) std::fputc('\n', stderr);
}

void Progress::reach(int64_t done) {
  const double interval_s = on_terminal_ ? kTerminalIntervalS : kLogIntervalS;
  if (done == total_ || since_shown_.seconds() >= interval_s) show(done);
}

void Progress::show(int64_t done) {
  if (!shown_) return;
  since_shown_.lap();
  const std::string amount = fmt::format("{:.1f} of {:.1f} MB", static_cast<double>(done) / 1e6,
                                         static_cast<double>(total_) / 1e6);
  if (on_terminal_) {
    fmt::print(stderr, "\r{:>24}", amount);
  } else {
    fmt::print(stderr, "downloading {}: {}\n", label_, amount);
  }
}

}  // namespace qat::hub
