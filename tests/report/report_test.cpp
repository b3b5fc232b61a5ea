#include <catch2/catch_test_macros.hpp>

#include "core/report/console.h"
#include "tests/support/temporary_folder.h"

namespace qat {
namespace {

TEST_CASE("the bar never wraps") {
  const BarState state = {"qat epoch 3", 25, 100, 1.25, 480, 185};
  CHECK(format_bar(state, 68) ==
        "qat epoch 3 [==      ] 25/100  loss 1.250  480 images/s  3m05s left");
  for (int columns = 1; columns < 200; ++columns) {
    REQUIRE(std::ssize(format_bar(state, columns)) < columns);
  }
}

TEST_CASE("durations carry into the next unit") {
  CHECK(format_duration(59.4) == "59s");
  CHECK(format_duration(59.6) == "1m00s");
  CHECK(format_duration(7620) == "2h07m");
}

TEST_CASE("a log line stays one line") {
  CHECK(log_line("a\nb\x1b[2J é").ends_with("Z a?b?[2J é"));
}

TEST_CASE("a log goes on from where it was cut") {
  const testing::TemporaryFolder folder;
  const AppendFile log(folder / "log");
  log.append_line("kept");
  const int64_t saved = log.sync();
  log.append_line("repeated");
  log.cut_to(saved);
  log.cut_to(100);
  log.append_line("next");
  CHECK(read_file(folder / "log") == "kept\nnext\n");
}

}  // namespace
}  // namespace qat
