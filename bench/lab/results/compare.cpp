#include "lab/results/compare.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "lab/results/statistics.hpp"
#include "lab/results/text.hpp"

namespace tickloop::lab {
namespace {

struct Metric {
  const char* name;
  bool is_rate;
  /// Of the logarithm, taken for a side that has one repetition. It is what shared machines show.
  double assumed_deviation;
  /// A smaller change counts for nothing, however steady.
  double least_change;
  /// How far two runs of one build may differ, in deviations of their slices.
  double drift = 0;
  /// A smaller value counts as this, so that a hiccup of the machine is no change.
  double least_value = 1;
};

constexpr Metric rate_metric{"achieved", true, 0.10, 1.10, 1.4};
constexpr Metric sweep_metric{"highest rate", true, 0.10, 1.25};
// Rejecting tasks improves the latency of the others.
constexpr Metric accepted_metric{"accepted", true, 0.02, 1.05};
constexpr Metric median_metric{"p50", false, 0.25, 1.12, 1.1};
constexpr Metric typical_tail_metric{"typical p99", false, 0.60, 1.5, 1.1};
constexpr Metric tail_metric{"p99", false, 0.60, 1.25, 0, 5e6};
// Repetitions beside a quiet floor tell shorter stalls from the machine's.
constexpr Metric quiet_tail_metric{"p99", false, 0.60, 2, 0, 1e6};
constexpr Metric lag_metric{"worst lag", false, 0.60, 1.25, 0, 5e6};

double mean_of(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double variance_of(const std::vector<double>& values) {
  double squares = 0;
  for (const double centre = mean_of(values); const double each : values)
    squares += (each - centre) * (each - centre);
  return squares / static_cast<double>(values.size() - 1);
}

/// The repetitions of one figure, as logarithms, because noise multiplies.
struct Samples {
  const Metric* metric = nullptr;
  std::vector<double> logs;
  /// The same figure in each slice of each repetition.
  std::vector<double> slices;
  /// The floor's figure, or 0.
  double floor = 0;
  /// The geometric mean, with no least value.
  double shown_log = 0;

  [[nodiscard]] double size() const { return static_cast<double>(logs.size()); }
  [[nodiscard]] bool has_slices() const { return slices.size() >= 4; }

  [[nodiscard]] double variance_of_mean() const {
    if (logs.size() > 1) return variance_of(logs) / size();
    return has_slices() ? 0 : metric->assumed_deviation * metric->assumed_deviation;
  }
};

using Figures = std::map<std::string, Samples>;

bool is_repeated_and_quiet(const Results& results) {
  const auto groups = group_repetitions(results.stress);
  return results.floor && results.floor->latency_ns.percentile(99) < 500'000 &&
         std::ranges::all_of(groups, [](const Group& each) { return each.runs.size() >= 3; });
}

std::string name_of(const StressOptions& options) {
  return fmt::format("{} at {}: {}", options.subject, options.describe_rate(),
                     options.describe_load());
}

Figures figures_of(const Results& results, bool is_quiet) {
  Figures figures;
  const auto add = [&](const std::string& run, const Metric& metric, double value) {
    Samples& samples = figures[run + '\n' + metric.name];
    samples.metric = &metric;
    samples.logs.push_back(std::log(std::max(value, metric.least_value)));
    samples.shown_log += (std::log(std::max(value, 1.0)) - samples.shown_log) / samples.size();
    return &samples;
  };
  const auto add_noise = [&](Samples* samples, const StressRun& run, double Slice::* figure,
                             std::int64_t Window::* floors) {
    for (const Slice& slice : run.slices)
      samples->slices.push_back(std::log(std::max(slice.*figure, 1.0)));
    if (const auto floor = results.floor ? typical(*results.floor, floors) : std::nullopt)
      samples->floor = floor->value;
  };
  for (const StressRun& run : results.stress) {
    const StressOptions& options = run.options;
    const std::string name = name_of(options);
    add_noise(add(name, rate_metric, run.achieved_per_s), run, &Slice::achieved_per_s,
              &Window::p50_ns);
    if (options.closed_loop()) continue;
    if (run.offered != 0)
      add(name, accepted_metric,
          run.offered_per_s * static_cast<double>(run.offered - run.rejected) /
              static_cast<double>(run.offered));
    if (const auto median = supported_percentile(run.latency_ns, 50))
      add_noise(add(name, median_metric, static_cast<double>(*median)), run, &Slice::p50_ns,
                &Window::p50_ns);
    if (const auto tail = typical(run, &Window::p99_ns))
      add_noise(add(name, typical_tail_metric, tail->value), run, &Slice::p99_ns, &Window::p99_ns);
    if (const auto tail = supported_percentile(run.latency_ns, 99))
      add(name, is_quiet ? quiet_tail_metric : tail_metric, static_cast<double>(*tail));
  }
  if (!results.sweeps.empty()) figures.clear();  // A sweep's runs overload on purpose.
  for (const Sweep& sweep : results.sweeps) {
    if (sweep.highest_rate_per_s == 0) continue;
    add(fmt::format("{}, swept to a p99 of {}{}", sweep.subject,
                    show_time(static_cast<double>(sweep.p99_limit_ns)),
                    results.stress.empty() ? "" : ": " + results.stress[0].options.describe_load()),
        sweep_metric, sweep.highest_rate_per_s);
  }
  for (const StarveRun& run : results.starve) {
    for (const StarveVariant& variant : run.variants) {
      add(fmt::format("{} for {}, {}: {}", run.scenario,
                      show_time(static_cast<double>(run.intensity_ns)), run.profile, variant.name),
          lag_metric, variant.worst_lag_ns());
    }
  }
  return figures;
}

/// The least change that Welch's test finds at 99%.
double welch_margin(const Samples& before, const Samples& after) {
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
  return factor * std::sqrt(variance);
}

const char* verdict(const Samples& before, const Samples& after) {
  const Metric& metric = *before.metric;
  const double slowdown = (mean_of(after.logs) - mean_of(before.logs)) * (metric.is_rate ? -1 : 1);
  double margin = std::max(welch_margin(before, after), std::log(metric.least_change));
  if (before.has_slices() && after.has_slices()) {
    // A figure that moves within a run moves between runs too, and then with the floor.
    const double spread = std::sqrt(variance_of(before.slices) + variance_of(after.slices));
    margin =
        std::max(margin, metric.drift * spread / std::sqrt(std::min(before.size(), after.size())));
    if (before.floor > 0 && after.floor > 0)
      margin += std::clamp(0.75 * std::log(after.floor / before.floor) * (slowdown > 0 ? 1 : -1),
                           0.0, 2 * spread);
  }
  if (std::abs(slowdown) <= margin) return "inconclusive";
  return slowdown > 0 ? "worse" : "better";
}

std::string run_of(const std::string& key) { return key.substr(0, key.rfind('\n')); }

/// What keeps a gate from passing although no figure is worse.
void check_files(const Results& before, const Results& after, Comparison& result) {
  for (const auto& [side, results] : {std::pair{"old", &before}, {"new", &after}}) {
    std::set<std::string> rateless;
    for (const Sweep& sweep : results->sweeps) {
      if (sweep.highest_rate_per_s == 0 && rateless.insert(sweep.subject).second)
        result.fail(
            fmt::format("In the {} file, a sweep of {} found no rate.", side, sweep.subject));
    }
  }
  if (!std::ranges::all_of(after.stress, &StressRun::sound))
    result.fail("The new file has a run that lost, doubled or reordered tasks.");
  if (after.interrupted) result.fail("The new file is from a run that was interrupted.");
  if (after.stress.empty()) return;
  std::map<std::string, Group> fresh;
  // A sweep tries other rates each time.
  const auto key_of = [&](const Group& group) {
    return before.sweeps.empty() ? name_of(group.total.options) : group.total.options.subject;
  };
  for (Group& group : group_repetitions(after.stress)) fresh[key_of(group)] = std::move(group);
  for (const Group& old : group_repetitions(before.stress)) {
    const auto [found, is_missing] = fresh.try_emplace(key_of(old));
    const auto& runs = found->second.runs;
    if (is_missing && !is_built_in(old.total.options.subject))
      result.fail(fmt::format("The new file has no run of {}.", found->first));
    if (before.sweeps.empty() && old.total.rejected == 0 && runs.size() >= 3 &&
        std::ranges::none_of(runs, [](const StressRun* run) { return run->rejected == 0; }))
      result.fail(fmt::format("Every repetition now rejects tasks, in {}.", found->first));
  }
}

std::string warnings_on(const Results& before, const Results& after) {
  std::string text;
  const auto warn_of = [&](const char* what, const std::string& old, const std::string& fresh) {
    if (old != fresh)
      text += fmt::format("Warning: the {} differ.\n{}{}", what, wrapped("old: " + old, "  "),
                          wrapped("new: " + fresh, "  "));
  };
  warn_of("machines", before.machine.describe(), after.machine.describe());
  if (!before.stress.empty() && !after.stress.empty())
    warn_of("options", before.stress[0].options.describe(), after.stress[0].options.describe());
  if (before.interrupted || !std::ranges::all_of(before.stress, &StressRun::sound))
    text += "Warning: the old file is from a run that was interrupted, or failed its check.\n";
  if (machine_was_busy(before) || machine_was_busy(after))
    text += "Warning: the machine was busy during one of the two, so this says little.\n";
  return text;
}

Comparison compare_results(const Results& before, const Results& after) {
  const bool is_quiet = is_repeated_and_quiet(before) && is_repeated_and_quiet(after);
  const Figures old_figures = figures_of(before, is_quiet);
  const Figures new_figures = figures_of(after, is_quiet);
  Comparison result;
  std::map<std::string, Table> tables;
  bool single_runs = false;
  for (const auto& [key, old] : old_figures) {
    const auto found = new_figures.find(key);
    if (found == new_figures.end()) continue;
    const Samples& fresh = found->second;
    const auto show = [&](const Samples& side) {
      const double value = std::exp(side.shown_log);
      return fmt::format("{} (n={})",
                         side.metric->is_rate ? show_count(value) + "/s" : show_time(value),
                         side.logs.size());
    };
    const std::string outcome = verdict(old, fresh);
    result.regression = result.regression || outcome == "worse";
    single_runs = single_runs || old.size() == 1 || fresh.size() == 1;
    tables[run_of(key)].push_back(
        {fmt::format("{:12}", old.metric->name), show(old), "->", show(fresh),
         fmt::format("{:+.0f}%", std::expm1(fresh.shown_log - old.shown_log) * 100), outcome});
  }
  result.text = warnings_on(before, after);
  for (const auto& [title, table] : tables) result.text += wrapped(title) + to_text(table);
  std::set<std::string> unpaired;
  for (const Figures* figures : {&old_figures, &new_figures}) {
    for (const auto& [key, samples] : *figures) {
      if (!tables.contains(run_of(key)) && unpaired.insert(run_of(key)).second)
        result.text += wrapped(fmt::format("Only in the {} file: {}",
                                           figures == &old_figures ? "old" : "new", run_of(key)));
    }
  }
  if (single_runs) result.text += "With --repeat 5, smaller changes can be told from noise.\n";
  check_files(before, after, result);
  if (tables.empty() && !result.regression)
    throw UsageError("the two files have no run in common: the subject, rate and load must match");
  return result;
}

}  // namespace

void Comparison::fail(const std::string& sentence) {
  text += wrapped("FAILED: " + sentence);
  regression = true;
}

Comparison compare(const Results& before, const Results& after) {
  if (before.snapshot.has_value() != after.snapshot.has_value())
    throw UsageError("one file is a Monitor's snapshot, and the other holds the lab's results");
  Comparison result = before.snapshot ? compare_snapshots(*before.snapshot, *after.snapshot)
                                      : compare_results(before, after);
  result.text = printable(result.text);
  return result;
}

}  // namespace tickloop::lab
