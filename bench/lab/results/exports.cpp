#include "lab/results/exports.hpp"

#include <fmt/format.h>

#include <cmath>

#include "lab/results/statistics.hpp"

namespace tickloop::lab {
namespace {

constexpr const char* percentile_columns = "p50_ns,p90_ns,p99_ns,p99.9_ns,p99.99_ns,max_ns";

std::string cell(const tl::Histogram& histogram, double percent) {
  const auto value = supported_percentile(histogram, percent);
  return value ? std::to_string(*value) : "";
}

std::string typical_cell(const StressRun& run, std::int64_t Window::* figure) {
  const auto value = typical(run, figure);
  return value ? fmt::format("{:.0f}", value->value) : "";
}

std::string percentile_cells(const tl::Histogram& histogram) {
  std::string cells;
  for (const double percent : shown_percentiles) cells += cell(histogram, percent) + ',';
  return cells + std::to_string(histogram.max());
}

}  // namespace

// Every cell is a number or a name that `Catalogue` has checked, so none needs quoting.
std::string to_csv(const Results& results) {
  std::string text;
  if (!results.starve.empty()) {
    text =
        fmt::format("scenario,profile,intensity_ns,variant,probe,samples,{}\n", percentile_columns);
    for (const StarveRun& run : results.starve) {
      for (const StarveVariant& variant : run.variants) {
        for (const auto& [probe, series] : variant.probes) {
          text += fmt::format("{},{},{},{},{},{},{}\n", run.scenario, run.profile, run.intensity_ns,
                              variant.name, probe, series.lag_ns.count(),
                              percentile_cells(series.lag_ns));
        }
      }
    }
    return text;
  }
  text = fmt::format(
      "subject,sources,load,producers,target_per_s,offered_per_s,achieved_per_s,offered,completed,"
      "rejected,still_queued,{},uncorrected_p99_ns,generator_p99_ns,cpu_ns_per_task,typical_p50_ns,"
      "typical_p99_ns,workload\n",
      percentile_columns);
  for (const StressRun& run : results.stress) {
    const StressOptions& options = run.options;
    text += fmt::format(
        "{},{},{},{},{},{:.1f},{:.1f},{},{},{},{},{},{},{},{:.1f},{},{},{}\n", options.subject,
        fmt::join(options.sources, "+"), options.load, options.producers, options.rate_per_s,
        run.offered_per_s, run.achieved_per_s, run.offered, run.completed, run.rejected,
        run.still_queued, percentile_cells(run.latency_ns), cell(run.uncorrected_ns, 99),
        cell(run.generator_lag_ns, 99), run.cpu_ns_per_task, typical_cell(run, &Window::p50_ns),
        typical_cell(run, &Window::p99_ns), options.workload);
  }
  return text;
}

std::string to_hdr_text(const tl::Histogram& histogram) {
  std::string text = fmt::format("{:>12} {:>14} {:>10} {:>14}\n\n", "Value", "Percentile",
                                 "TotalCount", "1/(1-Percentile)");
  const auto total = static_cast<double>(histogram.count());
  const double mean = histogram.mean() / 1000;
  double squares = 0;
  std::uint64_t seen = 0;
  for (const auto& [nanoseconds, count] : histogram.buckets()) {
    const double value = static_cast<double>(nanoseconds) / 1000;
    const double share = static_cast<double>(seen += count) / total;
    squares += (value - mean) * (value - mean) * static_cast<double>(count);
    text += fmt::format("{:12.3f} {:2.12f} {:10}", value, share, seen);
    text += seen == histogram.count() ? "\n" : fmt::format(" {:14.2f}\n", 1 / (1 - share));
  }
  text += fmt::format("#[Mean    = {:12.3f}, StdDeviation   = {:12.3f}]\n", mean,
                      total > 0 ? std::sqrt(squares / total) : 0);
  text += fmt::format("#[Max     = {:12.3f}, Total count    = {:12}]\n",
                      static_cast<double>(histogram.max()) / 1000, histogram.count());
  return text + fmt::format("#[Buckets = {:12}, SubBuckets     = {:12}]\n",
                            tl::Histogram::bucket_count / 64, 128);
}

}  // namespace tickloop::lab
