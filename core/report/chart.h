#pragma once

#include <string>
#include <vector>

#include "core/report/html.h"

namespace qat {

struct Point {
  double step = 0;
  double value = 0;
};

struct Series {
  std::string name;  // Also its CSS class.
  std::vector<Point> points;
};

// It begins where the one before it ends.
struct PhaseSpan {
  std::string name;
  double last_step = 0;
};

// Round numbers, evenly spaced, from at most `low` to at least `high`.
std::vector<double> axis_ticks(double low, double high);

// A <figure> with an SVG of the series over the steps, and the phases marked behind them.
Html line_chart(const std::string& title, const std::vector<Series>& series,
                const std::vector<PhaseSpan>& phases);
// The same over the size of a file, which the points have in place of a step, in MB.
Html size_chart(const std::string& title, const std::vector<Series>& series);

}  // namespace qat
