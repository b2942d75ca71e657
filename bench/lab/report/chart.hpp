// Line charts as inline SVG.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace tickloop::lab {

/// `text`, safe inside HTML.
std::string escaped(std::string_view text);

struct Axis {
  std::string title;
  bool logarithmic = true;
  double low = 1;
  double high = 10;
  std::function<std::string(double)> label;
};

inline constexpr std::size_t grey_series = SIZE_MAX;

struct Line {
  std::string name;
  /// Picks the colour.
  std::size_t series = 0;
  std::vector<std::array<double, 2>> points;
};

struct Chart {
  std::string title;
  Axis x;
  Axis y;
  std::vector<Line> lines;
  bool marks_points = false;
};

/// Widens `axis` to the whole powers of ten that hold coordinate `index` of every point.
void fit_decades(Axis& axis, const std::vector<Line>& lines, std::size_t index);

std::string to_html(const Chart& chart);
std::string legend_html(const std::vector<Line>& lines);

}  // namespace tickloop::lab
