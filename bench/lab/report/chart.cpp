#include "lab/report/chart.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace tickloop::lab {
namespace {

constexpr double width = 360;
constexpr double height = 230;
constexpr double left = 50;
constexpr double right = width - 24;
constexpr double top = 8;
constexpr double bottom = height - 38;

/// The style sheet has eight colours, and then grey.
std::size_t colour_of(const Line& line) { return line.series == grey_series ? 8 : line.series % 8; }

double share_of(const Axis& axis, double value) {
  value = std::clamp(value, axis.low, axis.high);
  return axis.logarithmic ? std::log(value / axis.low) / std::log(axis.high / axis.low)
                          : (value - axis.low) / (axis.high - axis.low);
}

std::vector<double> ticks_of(const Axis& axis) {
  std::vector<double> ticks;
  if (axis.logarithmic) {
    const auto decades = static_cast<int>(std::lround(std::log10(axis.high / axis.low)));
    for (int decade = 0; decade <= decades; decade += 1 + decades / 8)
      ticks.push_back(axis.low * std::pow(10, decade));
    return ticks;
  }
  double step = std::pow(10, std::floor(std::log10(axis.high / 2)));
  if (axis.high / step > 6) step *= axis.high / step > 12 ? 5 : 2;
  for (int count = 0; count * step <= axis.high; ++count) ticks.push_back(count * step);
  return ticks;
}

}  // namespace

std::string escaped(std::string_view text) {
  std::string safe;
  for (const char letter : text) {
    const bool special = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    safe += special ? fmt::format("&#{};", static_cast<int>(letter)) : std::string(1, letter);
  }
  return safe;
}

void fit_decades(Axis& axis, const std::vector<Line>& lines, std::size_t index) {
  double low = 1e18;
  double high = 1;
  for (const Line& line : lines) {
    for (const auto& point : line.points) {
      low = std::min(low, std::max(point.at(index), 1.0));
      high = std::max(high, std::min(point.at(index), 1e18));
    }
  }
  axis.low = std::pow(10, std::floor(std::log10(std::min(low, high) * 1.02)));
  axis.high = std::max(std::pow(10, std::ceil(std::log10(high / 1.02))), axis.low * 10);
}

std::string to_html(const Chart& chart) {
  const auto x_of = [&](double value) { return left + share_of(chart.x, value) * (right - left); };
  const auto y_of = [&](double value) {
    return bottom - share_of(chart.y, value) * (bottom - top);
  };
  std::string svg;
  for (const double tick : ticks_of(chart.y)) {
    svg += fmt::format(
        R"(<path class="grid" d="M{} {:.1f}H{}"/><text x="{}" y="{:.1f}" text-anchor="end">{}</text>)",
        left, y_of(tick), right, left - 6, y_of(tick) + 3.5, chart.y.label(tick));
  }
  for (const double tick : ticks_of(chart.x)) {
    svg += fmt::format(
        R"(<path class="grid" d="M{0:.1f} {1}v4"/><text x="{0:.1f}" y="{2}" text-anchor="middle">{3}</text>)",
        x_of(tick), bottom, bottom + 16, chart.x.label(tick));
  }
  svg += fmt::format(R"(<text x="{}" y="{}" text-anchor="middle">{}</text>)", (left + right) / 2,
                     height - 5, escaped(chart.x.title));
  // The first line is drawn last, on top.
  for (auto line = chart.lines.rbegin(); line != chart.lines.rend(); ++line) {
    std::string points;
    std::string marks;
    for (const auto& [x, y] : line->points) {
      points += fmt::format("{:.1f},{:.1f} ", x_of(x), y_of(y));
      if (chart.marks_points)
        marks +=
            fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.5"><title>{}</title></circle>)",
                        x_of(x), y_of(y), chart.y.label(y));
    }
    svg += fmt::format(R"(<g class="s{}"><title>{}</title><polyline points="{}"/>{}</g>)",
                       colour_of(*line), escaped(line->name), points, marks);
  }
  return fmt::format(
      R"(<figure><figcaption>{0}</figcaption><svg viewBox="0 0 {1} {2}" role="img" aria-label="{0}">{3}</svg></figure>)",
      escaped(chart.title), width, height, svg);
}

std::string legend_html(const std::vector<Line>& lines) {
  std::string html;
  for (const Line& line : lines)
    html +=
        fmt::format(R"(<li class="s{}"><span>{}</span></li>)", colour_of(line), escaped(line.name));
  return R"(<ul class="legend">)" + html + "</ul>";
}

}  // namespace tickloop::lab
