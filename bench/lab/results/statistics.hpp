// Figures with intervals. A stall delays many tasks at once, so the unit of chance is the window
// and not the task.
#pragma once

#include <optional>
#include <vector>

#include "lab/results/results.hpp"

namespace tickloop::lab {

/// The median, with the order statistics around it. Under six values these are the least and the
/// greatest.
Estimate median_of(std::vector<double> values);

/// The median over the windows of one of their figures, unless there are fewer than three.
std::optional<Estimate> typical(const StressRun& run, std::int64_t Window::* figure);

/// A percentile of all the tasks, unless it is withheld.
std::optional<Estimate> whole_run(const StressRun& run, double percent);

/// Woodruff's interval for a percentile of `whole`, from how the share of tasks beyond it varies
/// between `windows`.
std::array<double, 2> percentile_interval(const tl::Histogram& whole,
                                          const std::vector<tl::Histogram>& windows,
                                          double percent);

/// Whether a latency is mostly the generator's own lag. `raw_ns` counts from the real send.
bool is_mostly_lag(double latency_ns, double raw_ns);

/// "45 us", or "-".
std::string show_time_of(const std::optional<Estimate>& estimate);
/// "45 us (41 us to 52 us)", or "-".
std::string show_times(const std::optional<Estimate>& estimate);

}  // namespace tickloop::lab
