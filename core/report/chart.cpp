#include "core/report/chart.h"

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

namespace qat {
namespace {

constexpr double kWidth = 520;
constexpr double kHeight = 290;
constexpr double kLeft = 52;
constexpr double kRight = kWidth - 16;
constexpr double kTop = 8;
constexpr double kBottom = kHeight - 42;
constexpr double kMostIntervals = 6;
constexpr size_t kMostPoints = 500;
constexpr size_t kMostDots = 60;
constexpr double kLetterWidth = 7;

// Means of runs of points, so that a long log stays a small file.
std::vector<Point> thinned(std::span<const Point> points) {
  const size_t run = (points.size() + kMostPoints - 1) / kMostPoints;
  std::vector<Point> means;
  for (size_t first = 0; first < points.size(); first += run) {
    const std::span part = points.subspan(first, std::min(run, points.size() - first));
    Point sum;
    for (const Point& point : part) sum = {sum.step + point.step, sum.value + point.value};
    const auto count = static_cast<double>(part.size());
    means.push_back({sum.step / count, sum.value / count});
  }
  return means;
}

struct Span {
  const char* unit;
  double first;
  double last;
  bool is_whole;  // It has no fractions.
};

class Plot {
 public:
  Plot(const Span& span, std::vector<double> levels) : span_(span), levels_(std::move(levels)) {}

  [[nodiscard]] Html bands(const std::vector<PhaseSpan>& phases) const {
    Html html;
    double left = kLeft;
    for (const PhaseSpan& phase : phases) {
      const double width = x(phase.last_step) - left;
      html += Html(R"(<rect class="phase {0}" x="{1:.1f}" y="{2}" width="{3:.1f}" height="{4}">)"
                   "<title>{0}</title></rect>",
                   phase.name, left, kTop, width, kBottom - kTop);
      if (width > kLetterWidth * static_cast<double>(phase.name.size() + 1)) {
        html += Html(R"(<text x="{:.1f}" y="{}">{}</text>)", left + 4, kTop + 13, phase.name);
      }
      left += width;
    }
    return html;
  }

  [[nodiscard]] Html axes() const {
    Html html(R"(<text class="middle" x="{}" y="{}">{}</text>)", (kLeft + kRight) / 2, kHeight - 6,
              span_.unit);
    for (const double level : levels_) {
      html += Html(R"(<path class="grid" d="M{0} {1:.1f}H{2}"/>)"
                   R"(<text class="end" x="{3}" y="{4:.1f}">{5:g}</text>)",
                   kLeft, y(level), kRight, kLeft - 6, y(level) + 4, level);
    }
    for (const double step : axis_ticks(span_.first, span_.last)) {
      if (step < span_.first || step > span_.last || (span_.is_whole && step != std::round(step)))
        continue;
      html += Html(R"(<text class="middle" x="{:.1f}" y="{}">{:.10g}</text>)", x(step),
                   kBottom + 17, step);
    }
    return html;
  }

  [[nodiscard]] Html line(const Series& series) const {
    Html corners;
    Html dots;
    for (const Point& point : series.points) {
      corners += Html("{:.1f},{:.1f} ", x(point.step), y(point.value));
      if (series.points.size() > kMostDots) continue;
      dots += Html(R"(<circle cx="{:.1f}" cy="{:.1f}"><title>{} {:.4g} at {} {:.{}f}</title>)"
                   "</circle>",
                   x(point.step), y(point.value), series.name, point.value, span_.unit, point.step,
                   span_.is_whole ? 0 : 3);
    }
    return Html(R"(<g class="series {}"><polyline points="{}"/>{}</g>)", series.name, corners,
                dots);
  }

 private:
  [[nodiscard]] double x(double step) const {
    return std::lerp(kLeft, kRight, (step - span_.first) / (span_.last - span_.first));
  }
  [[nodiscard]] double y(double value) const {
    return std::lerp(kBottom, kTop, (value - levels_.front()) / (levels_.back() - levels_.front()));
  }

  Span span_;
  std::vector<double> levels_;
};

Html chart(const std::string& title, const Span& span, const std::vector<Series>& series,
           const std::vector<PhaseSpan>& phases) {
  std::vector<Series> drawn;
  std::vector<double> values;
  for (const Series& each : series) {
    if (each.points.empty()) continue;
    drawn.push_back({each.name, thinned(each.points)});
    for (const Point& point : drawn.back().points) values.push_back(point.value);
  }
  if (drawn.empty()) return {};
  const auto [low, high] = std::ranges::minmax(values);
  const Plot plot(span, axis_ticks(low, high));

  Html lines;
  Html legend;
  for (const Series& each : drawn) {
    lines += plot.line(each);
    legend += Html(R"(<span class="series {0}">{0}</span>)", each.name);
  }
  for (const PhaseSpan& phase : phases) {
    legend += Html(R"(<span class="phase {0}">{0}</span>)", phase.name);
  }
  return Html(R"(<figure><figcaption>{0}</figcaption>)"
              R"(<svg viewBox="0 0 {1} {2}" role="img" aria-label="{0}">{3}{4}{5}</svg>)"
              R"(<div class="legend">{6}</div></figure>)",
              title, kWidth, kHeight, plot.bands(phases), plot.axes(), lines, legend);
}

}  // namespace

std::vector<double> axis_ticks(double low, double high) {
  // Labels have six digits, and a flat curve still needs a scale.
  const double margin = std::max({std::abs(low), std::abs(high), 1e-6}) * 1e-3;
  if (high - low < margin) return axis_ticks(low - 10 * margin, high + 10 * margin);
  const double least = (high - low) / kMostIntervals;
  const double decade = std::pow(10, std::floor(std::log10(least)));
  double interval = 10 * decade;
  for (const double factor : {5, 2, 1}) {
    if (factor * decade >= least) interval = factor * decade;
  }
  std::vector<double> ticks;
  const auto last = static_cast<int64_t>(std::ceil(high / interval));
  for (auto tick = static_cast<int64_t>(std::floor(low / interval)); tick <= last; ++tick) {
    ticks.push_back(static_cast<double>(tick) * interval);
  }
  return ticks;
}

Html line_chart(const std::string& title, const std::vector<Series>& series,
                const std::vector<PhaseSpan>& phases) {
  const double last = phases.empty() ? 0 : phases.back().last_step;
  return chart(title, {"step", 0, std::max(last, 1.0), true}, series, phases);
}

Html size_chart(const std::string& title, const std::vector<Series>& series) {
  const auto [least, most] = std::ranges::minmax(series.front().points, {}, &Point::step);
  const std::vector<double> ticks = axis_ticks(least.step, most.step);
  return chart(title, {"MB", ticks.front(), ticks.back(), false}, series, {});
}

}  // namespace qat
