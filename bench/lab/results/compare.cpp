#include "lab/results/compare.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lab/results/tables.hpp"

namespace lab {
namespace {

struct Metric {
  const char* name;
  bool is_rate;
  /// Of the logarithm, taken for a side that has one repetition. It is what shared machines show.
  double assumed_deviation;
  /// A smaller change counts for nothing, however steady.
  double least_change;
};

constexpr Metric rate_metric{"achieved", true, 0.10, 1.05};
constexpr Metric median_metric{"p50", false, 0.25, 1.10};
constexpr Metric tail_metric{"p99", false, 0.60, 1.25};
constexpr Metric lag_metric{"worst lag", false, 0.60, 1.25};

/// The repetitions of one figure, as logarithms, because noise multiplies.
struct Samples {
  const Metric* metric = nullptr;
  std::vector<double> logs;

  [[nodiscard]] double size() const { return static_cast<double>(logs.size()); }
  [[nodiscard]] double mean() const {
    return std::accumulate(logs.begin(), logs.end(), 0.0) / size();
  }

  [[nodiscard]] double variance_of_mean() const {
    if (logs.size() == 1) return metric->assumed_deviation * metric->assumed_deviation;
    double squares = 0;
    for (const double centre = mean(); const double each : logs)
      squares += (each - centre) * (each - centre);
    return squares / (size() - 1) / size();
  }
};

using Figures = std::map<std::string, Samples>;

Figures figures_of(const Results& results) {
  Figures figures;
  const auto add = [&](const std::string& run, const Metric& metric, double value) {
    Samples& samples = figures[run + '\n' + metric.name];
    samples.metric = &metric;
    samples.logs.push_back(std::log(std::max(value, 1.0)));
  };
  for (const StressRun& run : results.stress) {
    const StressOptions& options = run.options;
    const std::string name = fmt::format("{} at {}: {}", options.subject, options.describe_rate(),
                                         options.describe_load());
    add(name, rate_metric, run.achieved_per_s);
    if (options.closed_loop()) continue;
    if (const auto median = supported_percentile(run.latency_ns, 50))
      add(name, median_metric, static_cast<double>(*median));
    if (const auto tail = supported_percentile(run.latency_ns, 99))
      add(name, tail_metric, static_cast<double>(*tail));
  }
  for (const Sweep& sweep : results.sweeps) {
    add(fmt::format("{}, swept to a p99 of {}", sweep.subject,
                    show_time(static_cast<double>(sweep.p99_limit_ns))),
        rate_metric, sweep.highest_rate_per_s);
  }
  for (const StarveRun& run : results.starve) {
    for (const StarveVariant& variant : run.variants) {
      std::int64_t worst = 0;
      for (const auto& [probe, series] : variant.probes)
        worst = std::max(worst, series.lag_ns.max());
      // A scheduler's hiccup must not count as a change.
      add(fmt::format("{} for {}, {}: {}", run.scenario,
                      show_time(static_cast<double>(run.intensity_ns)), run.profile, variant.name),
          lag_metric, std::max(static_cast<double>(worst), 5e6));
    }
  }
  return figures;
}

/// Welch's test at 99%.
const char* verdict(const Samples& before, const Samples& after) {
  constexpr std::array<double, 10> student{63.7, 9.92, 5.84, 4.60, 4.03,
                                           3.71, 3.50, 3.36, 3.25, 3.17};
  const double variance = before.variance_of_mean() + after.variance_of_mean();
  const auto doubt = [](const Samples& side) {
    return side.size() == 1 ? 0 : std::pow(side.variance_of_mean(), 2) / (side.size() - 1);
  };
  const double doubts = doubt(before) + doubt(after);
  const double freedom = doubts > 0 ? variance * variance / doubts : 1e9;
  const double factor =
      freedom > 30 ? 2.6
                   : student.at(static_cast<std::size_t>(std::clamp(freedom + 0.5, 1.0, 10.0)) - 1);

  const double change = after.mean() - before.mean();
  if (std::abs(change) <=
      std::max(factor * std::sqrt(variance), std::log(before.metric->least_change)))
    return "inconclusive";
  return (change > 0) == before.metric->is_rate ? "better" : "worse";
}

}  // namespace

Comparison compare(const Results& before, const Results& after) {
  const Figures old_figures = figures_of(before);
  const Figures new_figures = figures_of(after);
  Comparison result;
  std::map<std::string, Table> tables;
  bool single_runs = false;
  for (const auto& [key, old] : old_figures) {
    const auto found = new_figures.find(key);
    if (found == new_figures.end()) continue;
    const Samples& fresh = found->second;
    const auto show = [&](const Samples& side) {
      const double value = std::exp(side.mean());
      return fmt::format("{} (n={})",
                         side.metric->is_rate ? show_count(value) + "/s" : show_time(value),
                         side.logs.size());
    };
    const std::string outcome = verdict(old, fresh);
    result.regression = result.regression || outcome == "worse";
    single_runs = single_runs || old.size() == 1 || fresh.size() == 1;
    tables[key.substr(0, key.rfind('\n'))].push_back(
        {fmt::format("{:9}", old.metric->name), show(old), "->", show(fresh),
         fmt::format("{:+.0f}%", std::expm1(fresh.mean() - old.mean()) * 100), outcome});
  }
  if (tables.empty())
    throw UsageError("the two files have no run in common: the subject, rate and load must match");

  if (before.machine != after.machine) {
    result.text = fmt::format("Warning: the machines differ.\n  old: {}\n  new: {}\n\n",
                              before.machine.describe(), after.machine.describe());
  }
  if (!before.stress.empty() && !after.stress.empty() &&
      before.stress[0].options.describe() != after.stress[0].options.describe()) {
    result.text +=
        fmt::format("Warning: the options differ.\n  old: {}\n  new: {}\n\n",
                    before.stress[0].options.describe(), after.stress[0].options.describe());
  }
  for (const auto& [title, table] : tables) result.text += title + '\n' + to_text(table);
  if (single_runs)
    result.text +=
        "\nWith one repetition only a large change can be told from noise; use --repeat 5.\n";
  if (!std::ranges::all_of(after.stress, &StressRun::sound)) {
    result.text += "\nThe new file has a run that failed its check.\n";
    result.regression = true;
  }
  result.text = printable(result.text);
  return result;
}

}  // namespace lab
