#include "lab/results/verdicts.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <span>

#include "lab/results/statistics.hpp"

namespace tickloop::lab {
namespace {

/// Fewer tasks were sent than were planned.
bool generator_fell_short(const StressRun& run) {
  return run.offered_per_s < run.options.rate_per_s * 0.9 &&
         run.generator_lag_ns.max() > 10'000'000;
}

/// Looks only at what follows the real send, so that a late generator is not held against the
/// subject. A queue that blocks its producers holds up the generator, but has a saturated consumer.
bool was_overloaded(const StressRun& run) {
  if (run.achieved_per_s >= run.offered_per_s * 0.95 && !generator_fell_short(run)) return false;
  return run.rejected > run.offered / 20 || run.working_share > 0.8 ||
         (run.options.load != "bursts" && run.achieved_per_s < run.offered_per_s * 0.95 &&
          run.uncorrected_ns.percentile(50) > 5'000'000);
}

/// From the real send, and of the typical window if the file has that.
double raw_p99(const StressRun& run) {
  const auto raw = typical(run, &Window::raw_p99_ns);
  return raw && raw->value >= 0 ? raw->value
                                : static_cast<double>(run.uncorrected_ns.percentile(99));
}

bool generator_decides(const Standing& standing) {
  const StressRun& run = standing.run;
  if (generator_fell_short(run)) return true;
  if (!standing.p99 || run.working_share > 0.8) return false;
  return is_mostly_lag(standing.p99->value, raw_p99(run));
}

/// The whole run's p99 is far above the typical window's.
bool has_stalls(const Standing& standing, const Histogram& latency) {
  const auto whole = static_cast<double>(latency.percentile(99));
  return standing.p99 && whole > std::max(3 * standing.p99->value, 200e3);
}

Trust trust_in(const Standing& standing) {
  const StressRun& run = standing.run;
  if (!run.sound()) return Trust::failed;
  if (run.options.closed_loop()) return Trust::yes;
  if (was_overloaded(run)) return Trust::overloaded;
  if (run.rejected != 0) return Trust::rejected;
  if (generator_decides(standing)) return Trust::generator;
  if (!standing.p99 || !typical(run, &Window::p99_ns)) return Trust::too_short;
  return standing.p99->high > 3 * standing.p99->value ? Trust::noisy : Trust::yes;
}

/// The floor, and the other subjects whose figures say something of the machine. A workload's
/// stalls hit every subject.
std::vector<const StressRun*> witnesses_of(const StressRun& run, std::span<const Ranking> rankings,
                                           const Results& results) {
  std::vector<const StressRun*> witnesses;
  if (results.floor) witnesses.push_back(&*results.floor);
  for (const Ranking& ranking : rankings) {
    for (const Standing& other : ranking) {
      if (run.options.workload.empty() && other.run.options.subject != run.options.subject &&
          other.trust < Trust::generator)
        witnesses.push_back(&other.run);
    }
  }
  return witnesses;
}

/// Whether stalls of its length came again and again, and seldom to anything else at that rate.
/// Only another subject can show that a late push is not the generator's doing.
bool stalls_recur(const StressRun& run, const Ranking& ranking, const Results& results) {
  constexpr int least_count = 8;
  const std::vector<const StressRun*> witnesses = witnesses_of(run, {&ranking, 1}, results);
  const auto figure = witnesses.size() > 1 ? &Window::p99_ns : &Window::raw_p99_ns;
  const auto share_stalled = [length = run.latency_ns.percentile(99) / 2](
                                 const StressRun& each, std::int64_t Window::* p99) {
    const auto count =
        std::ranges::count_if(each.windows, [&](const Window& one) { return one.*p99 >= length; });
    return static_cast<double>(count) / std::max(static_cast<double>(each.windows.size()), 1.0);
  };
  const double share = share_stalled(run, figure);
  return !witnesses.empty() &&
         share * static_cast<double>(run.windows.size()) > least_count - 0.5 &&
         std::ranges::all_of(witnesses, [&](const StressRun* other) {
           return share > 4 * share_stalled(*other, &Window::p99_ns);
         });
}

std::int64_t longest_stall_elsewhere(const StressRun& run, const Section& section,
                                     const Results& results) {
  std::int64_t longest = 0;
  for (const StressRun* other : witnesses_of(run, section.rankings, results))
    longest = std::max(longest, other->latency_ns.max());
  return longest;
}

/// A single stall is the subject's only if it was planted, or came after the send and is twice any
/// that the floor and the other subjects met.
bool stalls_are_its_own(const Standing& standing, const Section& section, const Results& results) {
  const StressRun& run = standing.run;
  if (run.options.stall_ns != 0) return run.options.stall_ns >= run.latency_ns.percentile(99) / 4;
  if (!results.floor || !has_stalls(standing, run.uncorrected_ns)) return false;
  const std::int64_t others =
      std::max(longest_stall_elsewhere(run, section, results), run.generator_lag_ns.max());
  // The machine stalls for a few milliseconds too seldom for the floor to meet it every time.
  return run.uncorrected_ns.percentile(99) > std::max<std::int64_t>(2 * others, 5'000'000);
}

void judge_surroundings(Section& section, const Results& results) {
  for (Ranking& ranking : section.rankings) {
    for (Standing& standing : ranking) {
      if (machine_was_busy(results)) standing.trust = std::max(standing.trust, Trust::busy);
      if (standing.trust > Trust::generator || section.options.closed_loop() ||
          !has_stalls(standing, standing.run.latency_ns))
        continue;
      const StressRun& run = standing.run;
      if (stalls_are_its_own(standing, section, results) || stalls_recur(run, ranking, results)) {
        standing.trust = std::max(standing.trust, Trust::stalls);
      } else if (longest_stall_elsewhere(run, section, results) >=
                 run.latency_ns.percentile(99) / 4) {
        standing.met_noise = true;
      } else {
        standing.stalled_alone = true;
      }
    }
  }
}

/// Lower is better. A subject that has not kept up ranks below all that have, by its rate.
std::pair<int, Estimate> merit_of(const Standing& standing) {
  const StressRun& run = standing.run;
  if (standing.trust == Trust::failed) return {3, {}};
  if (run.options.closed_loop() || standing.trust == Trust::overloaded ||
      generator_fell_short(run)) {
    std::vector<double> rates;
    for (const Slice& slice : run.slices) rates.push_back(-slice.achieved_per_s);
    const Estimate spread = median_of(rates);
    const double rate = -run.achieved_per_s;
    return {2, rates.empty()
                   ? Estimate{rate, rate, rate}
                   : Estimate{rate, std::min(rate, spread.low), std::max(rate, spread.high)}};
  }
  const auto worst = static_cast<double>(run.latency_ns.max());
  Estimate figure = standing.p99.value_or(Estimate{worst, 0, worst});
  // Without the generator's lag, it might have been as low as this.
  if (standing.trust == Trust::generator) figure.low = std::min(figure.low, raw_p99(run));
  return {standing.trust == Trust::rejected || standing.trust == Trust::stalls ? 1 : 0, figure};
}

void rank(Ranking& ranking) {
  std::ranges::sort(ranking, {}, [](const Standing& standing) {
    const auto [tier, figure] = merit_of(standing);
    return std::tuple(tier, figure.value, standing.run.options.subject);
  });
  const auto [best_tier, best] = merit_of(ranking.front());
  for (Standing& standing : ranking) {
    const auto [tier, figure] = merit_of(standing);
    standing.leads = standing.trust != Trust::failed && tier == best_tier && !best.is_below(figure);
  }
}

std::string meaning_of(Trust trust, const Results& results) {
  switch (trust) {
    case Trust::yes:
      break;
    case Trust::noisy:
      return "noisy: the windows differ widely. Run for longer, or with --repeat.";
    case Trust::too_short:
      return "too short: under three windows, so p50 and p99 are the whole run's.";
    case Trust::busy:
      return fmt::format("busy machine: other programs used {:.1f} of its {} cores.",
                         results.others_cpus, results.machine.cores);
    case Trust::stalls:
      return "stalls: the whole run's p99 is this long, and the machine is not the cause.";
    case Trust::generator:
      return "generator: most of the delay came before the push. The producers fell behind.";
    case Trust::rejected:
      return "rejected: the queue was full at times, and those tasks are not in the figures.";
    case Trust::overloaded:
      return "overloaded: it could not keep up, so the queue's length decides the latency.";
    case Trust::failed:
      return "FAILED: it lost, doubled or reordered tasks.";
  }
  return {};
}

}  // namespace

std::string Standing::trust_text() const {
  if (trust == Trust::stalls)
    return "stalls " + show_time(static_cast<double>(run.latency_ns.percentile(99)));
  constexpr std::array words{"yes",       "noisy",    "too short",  "busy machine", "",
                             "generator", "rejected", "overloaded", "FAILED"};
  return words.at(static_cast<std::size_t>(trust));
}

Standing standing_of(StressRun run) {
  const auto figure = [&](std::int64_t Window::* of_window, double percent) {
    const auto usual = typical(run, of_window);
    return usual ? usual : whole_run(run, percent);
  };
  Standing standing{.p50 = figure(&Window::p50_ns, 50), .p99 = figure(&Window::p99_ns, 99)};
  standing.run = std::move(run);
  standing.trust = trust_in(standing);
  return standing;
}

std::vector<Section> stress_sections(const Results& results) {
  std::vector<Section> sections;
  std::vector<std::map<double, Ranking>> by_rate;
  std::map<std::string, std::size_t> by_title;
  for (Group& group : group_repetitions(results.stress)) {
    const StressOptions options = group.total.options;
    const auto [found, is_new] = by_title.try_emplace(options.describe(), sections.size());
    if (is_new) {
      sections.push_back({options});
      by_rate.emplace_back();
    }
    if (auto& known = sections[found->second].subjects;
        std::ranges::count(known, options.subject) == 0)
      known.push_back(options.subject);
    Standing& standing = by_rate[found->second][options.rate_per_s].emplace_back(
        standing_of(std::move(group.total)));
    if (!std::ranges::all_of(group.runs, &StressRun::sound)) standing.trust = Trust::failed;
  }
  for (std::size_t index = 0; index < sections.size(); ++index) {
    Section& section = sections[index];
    for (auto& [rate, ranking] : by_rate[index]) section.rankings.push_back(std::move(ranking));
    judge_surroundings(section, results);
    for (Ranking& ranking : section.rankings) rank(ranking);
  }
  return sections;
}

std::vector<std::string> explain_trust(const std::vector<const Standing*>& shown,
                                       const Results& results) {
  std::set<Trust, std::greater<>> used;
  for (const Standing* standing : shown) used.insert(standing->trust);
  used.erase(Trust::yes);
  std::vector<std::string> sentences;
  for (const Trust trust : used) sentences.push_back(meaning_of(trust, results));
  return sentences;
}

std::vector<std::string> section_notes(const Section& section, const Results& results) {
  std::vector<std::string> notes;
  std::set<std::string> failed;
  std::int64_t longest = 0;
  const StressRun* alone = nullptr;
  int threads = 0;
  for (const Ranking& ranking : section.rankings) {
    for (const Standing& standing : ranking) {
      const StressRun& run = standing.run;
      threads = std::max(threads, run.threads);
      const std::int64_t p99 = run.latency_ns.percentile(99);
      if (standing.met_noise) longest = std::max(longest, p99);
      if (standing.stalled_alone && (alone == nullptr || p99 > alone->latency_ns.percentile(99)))
        alone = &run;
      if (standing.trust != Trust::failed || !failed.insert(run.options.subject).second) continue;
      notes.push_back(fmt::format(
          "{} FAILED at {}: of {} tasks that it accepted, {} ran, and {} were corrupt, doubled or "
          "out of their producer's order.",
          run.options.subject, run.options.describe_rate(), run.offered - run.rejected,
          run.completed + run.still_queued, run.misordered));
    }
  }
  if (!results.sweeps.empty()) {
    if (machine_was_busy(results)) notes.push_back(meaning_of(Trust::busy, results));
  } else if (longest != 0) {
    notes.push_back(
        fmt::format("The machine was noisy: its stalls put a whole run's p99 at up to {}.",
                    show_time(static_cast<double>(longest))));
  }
  if (alone != nullptr && results.sweeps.empty())
    notes.push_back(fmt::format(
        "Rare stalls of unknown cause put the whole run's p99 of {} at {}. Use --repeat to see "
        "whether they recur.",
        alone->options.subject, show_time(static_cast<double>(alone->latency_ns.percentile(99)))));
  if (threads > results.machine.cores)
    notes.push_back(fmt::format("With {} threads on {} cores, the figures include the scheduler.",
                                threads, results.machine.cores));
  return notes;
}

bool machine_was_busy(const Results& results) {
  return results.others_cpus > std::max(0.25, results.machine.cores / 4.0 - 0.25);
}

}  // namespace tickloop::lab
