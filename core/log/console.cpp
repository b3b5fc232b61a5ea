#include "core/log/console.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "core/base/output.h"
#include "core/base/text.h"

namespace qat {
namespace {

constexpr double kRedrawSeconds = 0.1;
constexpr double kLongestSilenceSeconds = 30;
constexpr int kMaxBarCells = 30;
constexpr std::string_view kEraseLine = "\r\x1b[K";

void print(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

bool is_terminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

int terminal_columns() {
  winsize size = {};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string figures_of(const BarState& state) {
  return fmt::format(
      "{}/{}{}{}  {} left", state.done, state.total,
      state.loss ? fmt::format("  loss {:.3f}", *state.loss) : "",
      state.images_per_s > 0 ? fmt::format("  {:.0f} images/s", state.images_per_s) : "",
      format_duration(state.seconds_left));
}

std::string line_of(const BarState& state) {
  return fmt::format("{}: {}", state.label, figures_of(state));
}

}  // namespace

std::string format_duration(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 60) return fmt::format("{}s", whole);
  if (whole < 3600) return fmt::format("{}m{:02}s", whole / 60, whole % 60);
  return fmt::format("{}h{:02}m", whole / 3600, whole / 60 % 60);
}

std::string format_bar(const BarState& state, int columns) {
  const std::string figures = figures_of(state);
  const int room = columns - static_cast<int>(state.label.size() + figures.size()) - 5;
  const int64_t cells = std::clamp(room, 0, kMaxBarCells);
  const int64_t filled = std::min(cells, cells * state.done / std::max<int64_t>(state.total, 1));
  const std::string bar =
      cells > 0 ? fmt::format(" [{:=<{}}{: <{}}]", "", filled, "", cells - filled) : "";
  return fmt::format("{}{} {}", state.label, bar, figures).substr(0, std::max(columns - 1, 0));
}

std::string log_line(std::string_view line) {
  const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  return fmt::format("{:%FT%T}Z {}", now, printable(line));
}

Console::Console(bool speaks, int64_t line_every)
    : speaks_(speaks), on_terminal_(speaks && is_terminal()), line_every_(line_every) {}

Console::~Console() { erase_bar(); }

void Console::open_log(const std::filesystem::path& path) {
  log_ = std::make_unique<AppendFile>(path);
}

void Console::log(std::string_view line) const {
  if (log_) log_->append_line(log_line(line));
}

void Console::erase_bar() {
  if (std::exchange(bar_shown_, false)) print(kEraseLine);
}

void Console::say(std::string_view line) {
  if (!speaks_) return;
  erase_bar();
  print_line(line);
  log(line);
  since_line_.lap();
}

void Console::say_progress(std::string_view line) {
  if (on_terminal_) {
    log(line);
    since_line_.lap();
  } else {
    say(line);
  }
}

void Console::show_progress(const BarState& state) {
  if (state.done > 0 && since_line_.seconds() >= kLongestSilenceSeconds)
    say_progress(line_of(state));
  show_bar(state);
}

void Console::show_batches(const BarState& state) {
  if (line_every_ > 0 && state.done % line_every_ == 0 && state.done < state.total)
    say_progress(line_of(state));
  show_progress(state);
}

void Console::show_bar(const BarState& state) {
  if (!on_terminal_ || (bar_shown_ && since_bar_.seconds() < kRedrawSeconds)) return;
  print(std::string(kEraseLine) + format_bar(state, terminal_columns()));
  bar_shown_ = true;
  since_bar_.lap();
}

}  // namespace qat
