#include <catch2/catch_test_macros.hpp>
#include <cmath>
#include <random>

#include "core/log/console.h"
#include "core/report/chart.h"
#include "core/report/report_page.h"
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

TEST_CASE("only a literal or other markup is markup") {
  const Html inner("<i title=\"{}\">", "\"'&");
  CHECK(Html("<b>{}{}{:.1f}", inner, std::string("</b>{}"), 2.0).markup() ==
        "<b><i title=\"&#34;&#39;&#38;\">&#60;/b&#62;{}2.0");
}

TEST_CASE("no name in a report is markup") {
  const std::string name = "\"><script>";
  const std::string page =
      report_page({.architecture = name,
                   .target = name,
                   .class_names = {name},
                   .recipe = name,
                   .rows = {{.phase = name, .step = 1, .figures = {{"loss", 1}}}},
                   .comparison = {{.library = name, .changes = {{name, name, name, name}}}},
                   .layers = {{.name = name + "layer", .type = name}},
                   .rules = {name}});
  CHECK(page.find("<script") == std::string::npos);
  CHECK(page.find(">&#34;&#62;&#60;script&#62;layer<") != std::string::npos);
}

TEST_CASE("an axis covers its values with a few distinct labels") {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto any_size = [&] {
    return std::pow(10, std::uniform_real_distribution(-9., 9.)(random));
  };
  for (int round = 0; round < 2000; ++round) {
    const double low = any_size() * (round % 3 - 1);
    const double high = round % 7 == 0 ? low : low + any_size();
    const std::vector<double> ticks = axis_ticks(low, high);
    CAPTURE(low, high);
    REQUIRE((ticks.size() >= 2 && ticks.size() <= 9));
    REQUIRE((ticks.front() <= low && ticks.back() >= high));
    REQUIRE(fmt::format("{:g}", ticks[0]) != fmt::format("{:g}", ticks[1]));
  }
}

TEST_CASE("the chart of a long run stays small") {
  Series loss = {.name = "loss"};
  for (int step = 1; step <= 100000; ++step) loss.points.push_back({1.0 * step, 1.0 / step});
  CHECK(line_chart("Loss", {loss}, {{"qat", 100000}}).markup().size() < 10000);
}

}  // namespace
}  // namespace qat
