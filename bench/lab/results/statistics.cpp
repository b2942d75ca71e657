#include "lab/results/statistics.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <cmath>

namespace tickloop::lab {

Estimate median_of(std::vector<double> values) {
  if (values.empty()) return {};
  std::ranges::sort(values);
  const auto size = static_cast<double>(values.size());
  const auto outside =
      static_cast<std::size_t>(std::max(size / 2 - 0.98 * std::sqrt(size) - 0.5, 0.0));
  return {values[values.size() / 2], values[outside], values[values.size() - 1 - outside]};
}

std::optional<Estimate> typical(const StressRun& run, std::int64_t Window::* figure) {
  std::vector<double> values;
  for (const Window& window : run.windows) values.push_back(static_cast<double>(window.*figure));
  return values.size() < 3 ? std::nullopt : std::optional(median_of(values));
}

std::optional<Estimate> whole_run(const StressRun& run, double percent) {
  const auto percentile = supported_percentile(run.latency_ns, percent);
  if (!percentile) return std::nullopt;
  const auto value = static_cast<double>(*percentile);
  const auto found = run.intervals_ns.find(fmt::format("p{}", percent));
  if (found == run.intervals_ns.end()) return Estimate{value, value, value};
  return Estimate{value, std::min(value, found->second[0]), std::max(value, found->second[1])};
}

std::array<double, 2> percentile_interval(const tl::Histogram& whole,
                                          const std::vector<tl::Histogram>& windows,
                                          double percent) {
  const std::int64_t value = whole.percentile(percent);
  const double share = 1 - percent / 100;
  double squares = 0;
  for (const tl::Histogram& window : windows) {
    double beyond = 0;
    for (const auto& bucket : window.buckets())
      beyond += bucket.value > value ? static_cast<double>(bucket.count) : 0;
    squares += std::pow(beyond - share * static_cast<double>(window.count()), 2);
  }
  const auto count = static_cast<double>(windows.size());
  const double student = 1.96 + 3 / std::max(count - 1.7, 0.3);  // Close to Student's t.
  const double margin = 100 * student * std::sqrt(squares * count / std::max(count - 1, 1.0)) /
                        static_cast<double>(whole.count());
  const auto at = [&](double place) {
    return static_cast<double>(whole.percentile(std::clamp(place, 0.0, 100.0)));
  };
  return {at(percent - margin), at(percent + margin)};
}

bool is_mostly_lag(double latency_ns, double raw_ns) {
  return latency_ns - raw_ns > std::max(raw_ns, 25e3);
}

std::string show_time_of(const std::optional<Estimate>& estimate) {
  return estimate ? show_time(estimate->value) : "-";
}

std::string show_times(const std::optional<Estimate>& estimate) {
  if (!estimate) return "-";
  return fmt::format("{} ({} to {})", show_time(estimate->value), show_time(estimate->low),
                     show_time(estimate->high));
}

}  // namespace tickloop::lab
