#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/stopwatch.h"
#include "core/log/append_file.h"

namespace qat {

struct BarState {
  std::string_view label;
  int64_t done = 0;
  int64_t total = 0;
  std::optional<double> loss;
  double images_per_s = 0;
  double seconds_left = 0;
};

// What people read: lines on standard error and in the log file, and a bar on a terminal.
class Console {
 public:
  // A console that does not speak, as on every rank but the first, drops everything.
  // Long work gets a line at every `line_every` of its batches, if that is not 0.
  explicit Console(bool speaks, int64_t line_every = 0);
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console();

  void open_log(const std::filesystem::path& path);

  void say(std::string_view line);
  // A line of progress. A terminal shows the bar in its place, so there it goes only to the log
  // file.
  void say_progress(std::string_view line);
  void show_bar(const BarState& state);
  // The bar, and now and then the same as a line of progress. Work that is counted in batches has
  // its lines by their number too.
  void show_progress(const BarState& state);
  void show_batches(const BarState& state);

 private:
  void erase_bar();
  void log(std::string_view line) const;

  bool speaks_;
  bool on_terminal_;
  int64_t line_every_;
  bool bar_shown_ = false;
  Stopwatch since_bar_;
  Stopwatch since_line_;
  std::unique_ptr<AppendFile> log_;
};

// Of work that has taken `seconds` so far.
inline double seconds_left(double seconds, int64_t done, int64_t total) {
  return done > 0 ? seconds * static_cast<double>(total - done) / static_cast<double>(done) : 0;
}

// With a time stamp, as train.log has it.
std::string log_line(std::string_view line);

// The bar's text, at most `columns` wide.
std::string format_bar(const BarState& state, int columns);

// Such as "45s", "3m05s" or "2h07m".
std::string format_duration(double seconds);

}  // namespace qat
