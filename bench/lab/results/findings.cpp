#include "lab/results/findings.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <span>

#include "lab/results/statistics.hpp"

namespace lab {
namespace {

using Sentences = std::vector<std::string>;

std::string name_of(const StressRun& run) {
  return run.options.subject + " at " + run.options.describe_rate();
}

bool generator_was_the_limit(const StressRun& run) {
  if (run.options.closed_loop()) return false;
  const std::int64_t lag = run.generator_lag_ns.percentile(50);
  return run.offered_per_s < run.options.rate_per_s * 0.9
             ? run.generator_lag_ns.max() > 10'000'000
             : lag > 100'000 && lag > run.latency_ns.percentile(50) / 2;
}

bool was_overloaded(const StressRun& run) {
  return !run.options.closed_loop() && run.options.load != "bursts" &&
         run.achieved_per_s < run.offered_per_s * 0.95 && run.latency_ns.percentile(50) > 5'000'000;
}

/// A sentence about whose the p99 is, or nothing if it needs none.
std::string explain_tail(const StressRun& run, const StressRun& floor) {
  const auto whole = whole_run(run, 99);
  const auto usual = typical(run, &Window::p99_ns);
  const auto floors_usual = typical(floor, &Window::p99_ns);
  if (!whole || !usual || !floors_usual || run.options.closed_loop() || was_overloaded(run))
    return {};
  if (whole->value < 3 * usual->value) {
    if (usual->value > 1.5 * floors_usual->value || usual->value < floors_usual->value / 1.5)
      return {};
    return fmt::format("{}: its p99 is the machine's: a bare futex has {}.", name_of(run),
                       show_time(floors_usual->value));
  }
  const std::string start =
      fmt::format("{}: its p99 of {} comes from stalls, and the typical window's is {}.",
                  name_of(run), show_time(whole->value), show_time(usual->value));
  if (static_cast<double>(run.options.stall_ns) >= whole->value / 4)
    return start + " The stall was planted by --stall.";
  if (static_cast<double>(floor.latency_ns.max()) >= whole->value / 2)
    return fmt::format("{} This figure is likely the machine's, which stalled the floor for {}.",
                       start, show_max(floor.latency_ns));
  return fmt::format(
      "{} The floor stalled for only {}, so suspect the subject, and repeat the run.", start,
      show_max(floor.latency_ns));
}

struct Contender {
  std::string name;
  Estimate figure;
};

/// Says whom the first of `ranking` beats, and whom it cannot be told from.
std::string describe_lead(const std::vector<Contender>& ranking) {
  Sentences beaten;
  Sentences level;
  for (const Contender& other : std::span(ranking).subspan(1)) {
    const Estimate& best = ranking[0].figure;
    (best.is_below(other.figure) || other.figure.is_below(best) ? beaten : level)
        .push_back(other.name);
  }
  std::string text;
  if (!beaten.empty()) text += fmt::format(" It is ahead of {}.", fmt::join(beaten, ", "));
  if (!level.empty())
    text += fmt::format(" It cannot be told apart from {}.", fmt::join(level, ", "));
  return text;
}

void add_sweep_findings(const Results& results, Sentences& sentences) {
  std::vector<Contender> ranking;
  for (const Sweep& sweep : results.sweeps) {
    if (sweep.range_per_s[1] == 0) continue;
    auto known = std::ranges::find(ranking, sweep.subject, &Contender::name);
    if (known == ranking.end()) {
      ranking.push_back(
          {sweep.subject, {sweep.highest_rate_per_s, sweep.range_per_s[0], sweep.range_per_s[1]}});
    } else {
      known->figure = {known->figure.value, std::min(known->figure.low, sweep.range_per_s[0]),
                       std::max(known->figure.high, sweep.range_per_s[1])};
    }
  }
  if (ranking.empty()) return;
  std::ranges::sort(ranking, std::greater<>(),
                    [](const Contender& each) { return each.figure.value; });
  sentences.push_back(fmt::format("{} met the limit up to about {}/s.{}", ranking[0].name,
                                  show_count(ranking[0].figure.value), describe_lead(ranking)));
}

/// About the runs of `section` at `rate`.
void add_rate_findings(const Section& section, double rate, Sentences& sentences) {
  std::vector<Contender> ranking;
  const StressOptions& options = section.groups.front().total.options;
  for (const Group& group : section.groups) {
    const StressRun& run = group.total;
    if (run.options.rate_per_s != rate || run.windows.empty()) continue;
    std::vector<double> rates;
    for (const Slice& slice : run.slices) rates.push_back(slice.achieved_per_s);
    if (const auto figure =
            options.closed_loop() ? median_of(rates) : typical(run, &Window::p99_ns))
      ranking.push_back({run.options.subject, *figure});
    if (was_overloaded(run))
      sentences.push_back(
          fmt::format("{} could not keep up: it ran {}/s, so its latency grows with the duration.",
                      name_of(run), show_count(run.achieved_per_s)));
    if (run.rejected != 0)
      sentences.push_back(
          fmt::format("{} rejected {} of {} tasks.", name_of(run), run.rejected, run.offered));
  }
  if (ranking.empty()) return;
  std::ranges::sort(ranking, {}, [&](const Contender& each) {
    return options.closed_loop() ? -each.figure.value : each.figure.value;
  });
  const auto& [name, figure] = ranking[0];
  sentences.push_back(
      (options.closed_loop()
           ? fmt::format("Flat out, {} took {} tasks a second.", name, show_count(figure.value))
           : fmt::format("At {}/s, the p99 of {} was {} in the typical window.", show_count(rate),
                         name, show_time(figure.value))) +
      describe_lead(ranking));
}

double worst_lag(const StarveVariant& variant) {
  std::int64_t worst = 0;
  for (const auto& [probe, series] : variant.probes) worst = std::max(worst, series.lag_ns.max());
  return static_cast<double>(worst);
}

}  // namespace

bool machine_was_busy(const Results& results) {
  return results.others_cpus > std::max(0.25, results.machine.cores / 4.0 - 0.25);
}

Sentences findings(const Results& results) {
  Sentences sentences;
  if (!std::ranges::all_of(results.stress, &StressRun::sound))
    sentences.emplace_back("A run lost, doubled or reordered a task.");
  if (machine_was_busy(results)) {
    sentences.push_back(
        fmt::format("The machine was busy: other programs used {:.1f} of its {} cores, so these "
                    "figures say little about the subjects.",
                    results.others_cpus, results.machine.cores));
  }
  if (!results.sweeps.empty()) add_sweep_findings(results, sentences);
  for (const Section& section :
       results.sweeps.empty() ? stress_sections(results) : std::vector<Section>()) {
    const StressRun& lowest = section.groups.front().total;
    const StressRun& highest = section.groups.back().total;
    add_rate_findings(section, lowest.options.rate_per_s, sentences);
    if (highest.options.rate_per_s != lowest.options.rate_per_s)
      add_rate_findings(section, highest.options.rate_per_s, sentences);
    if (lowest.options.stall_ns != 0 && !was_overloaded(lowest))
      sentences.push_back(fmt::format("The planted stall made a task of {} up to {} late.",
                                      lowest.options.subject, show_max(lowest.latency_ns)));
  }
  if (const auto usual = results.floor ? typical(*results.floor, &Window::p99_ns) : std::nullopt) {
    sentences.push_back(fmt::format(
        "The machine itself has a p99 of {} for a bare wake-up, and stalled for up to {}.",
        show_time(usual->value), show_max(results.floor->latency_ns)));
  }
  for (const StarveRun& run : results.starve) {
    if (run.variants.size() < 3) continue;
    sentences.push_back(
        fmt::format("Under {} for {}, the worst lag was {}; with the remedy it was {}.",
                    run.scenario, show_time(static_cast<double>(run.intensity_ns)),
                    show_time(worst_lag(run.variants[1])), show_time(worst_lag(run.variants[2]))));
  }
  if (results.snapshot && !results.snapshot->worst_reports.empty())
    sentences.push_back("The worst report: " + results.snapshot->worst_reports.front().text + ".");
  return sentences;
}

Sentences stress_notes(const Section& section, const Results& results) {
  Sentences notes;
  int threads = 0;
  for (const Group& group : section.groups) {
    const StressRun& run = group.total;
    threads = std::max(threads, run.threads);
    if (!std::ranges::all_of(group.runs, &StressRun::sound)) {
      notes.push_back(
          fmt::format("FAILED: {}: offered {}, but {} completed, {} rejected, {} still queued; {} "
                      "doubled or out of order",
                      name_of(run), run.offered, run.completed, run.rejected, run.still_queued,
                      run.misordered));
    }
    if (!results.sweeps.empty())
      continue;  // A sweep overloads on purpose, and has its own caveats.
    if (run.still_queued != 0)
      notes.push_back(
          fmt::format("{}: {} tasks were still queued at the end; their latency is a lower bound.",
                      name_of(run), run.still_queued));
    if (generator_was_the_limit(run)) {
      notes.push_back(name_of(run) +
                      ": the generator was the limit: its thread, which also makes the subject's "
                      "posts, could not keep up.");
    } else if (std::string tail = results.floor ? explain_tail(run, *results.floor) : "";
               !tail.empty()) {
      notes.push_back(std::move(tail));
    }
  }
  if (threads > results.machine.cores)
    notes.push_back(fmt::format(
        "There are more threads than cores ({} on {}), so the figures include the OS scheduler.",
        threads, results.machine.cores));
  notes.emplace_back(
      section.groups.front().total.options.closed_loop()
          ? "Closed-loop load measures the top rate. Its latency is only that of a queue kept full."
          : "Latency counts from the planned send time; raw is uncorrected, gen is the generator's "
            "lag, - is too few samples.");
  return notes;
}

}  // namespace lab
