#include "lab/results/summary.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "lab/results/statistics.hpp"

namespace tickloop::lab {
namespace {

void append(std::vector<std::string>& notes, const std::vector<std::string>& more) {
  notes.insert(notes.end(), more.begin(), more.end());
}

/// "asio", "tie: asio, libuv", or "tie: asio +3" if the names would not fit.
std::string leaders_of(const Ranking& ranking) {
  constexpr std::size_t widest = 26;
  std::vector<std::string> names;
  for (const Standing& standing : ranking) {
    if (standing.leads) names.push_back(standing.run.options.subject);
  }
  if (names.size() < 2) return ranking.front().run.options.subject;
  std::string all = fmt::format("tie: {}", fmt::join(names, ", "));
  if (all.size() <= widest) return all;
  return names.size() == ranking.size() ? fmt::format("tie: all {}", names.size())
                                        : fmt::format("tie: {} +{}", names[0], names.size() - 1);
}

Summary summarise_rates(const Section& section, const Results& results) {
  const bool flat_out = section.options.closed_loop();
  Summary summary{section.options.describe(),
                  {{flat_out ? "top rate" : "rate",
                    section.subjects.size() > 1 ? "best" : "subject", "p50", "p99", "trust"}}};
  std::vector<const Standing*> shown;
  for (const Ranking& ranking : section.rankings) {
    for (std::size_t place = 0; place < ranking.size(); ++place) {
      const Standing& standing = ranking[place];
      const StressRun& run = standing.run;
      // The user's own subjects always have a row.
      if (place != 0 && is_built_in(run.options.subject)) continue;
      const std::string rank = standing.leads ? "tie" : fmt::format("#{}", place + 1);
      summary.table.push_back(
          {flat_out     ? show_count(run.achieved_per_s) + "/s"
           : place == 0 ? run.options.describe_rate()
                        : "",
           place == 0 ? leaders_of(ranking) : fmt::format("({}) {}", rank, run.options.subject),
           show_time_of(standing.p50), show_time_of(standing.p99), standing.trust_text()});
      shown.push_back(&standing);
    }
  }
  summary.notes = {"p50 and p99 are typical: those of the median window, from the planned send."};
  if (flat_out) summary.notes = {"Flat out, p50 and p99 are only those of a queue kept full."};
  append(summary.notes, explain_trust(shown, results));
  append(summary.notes, section_notes(section, results));
  return summary;
}

/// What the repetitions of one subject's sweep found.
struct Swept {
  std::string subject;
  std::vector<double> rates;
  double low = 1e18;
  double high = 0;
};

std::vector<Swept> best_first(const std::vector<Sweep>& sweeps) {
  std::map<std::string, Swept> by_subject;
  for (const Sweep& sweep : sweeps) {
    Swept& swept = by_subject.try_emplace(sweep.subject, Swept{sweep.subject}).first->second;
    const bool has_range = sweep.range_per_s[1] != 0;
    swept.rates.push_back(sweep.highest_rate_per_s);
    swept.low = std::min(swept.low, has_range ? sweep.range_per_s[0] : sweep.highest_rate_per_s);
    swept.high = std::max(swept.high, has_range ? sweep.range_per_s[1] : sweep.highest_rate_per_s);
  }
  std::vector<Swept> all;
  for (const auto& [subject, swept] : by_subject) all.push_back(swept);
  std::ranges::sort(all, {}, [](const Swept& each) {
    return std::pair(-median_of(each.rates).value, each.subject);
  });
  return all;
}

Summary summarise_sweeps(const Results& results, const std::vector<Section>& sections) {
  const std::string limit = show_time(static_cast<double>(results.sweeps.front().p99_limit_ns));
  Summary summary{sections.empty() ? "" : sections.front().options.describe(),
                  {{"subject", "highest rate with p99 within " + limit, "range"}},
                  {"p99 is typical: that of the median window, from the planned send."}};
  const std::vector<Swept> all = best_first(results.sweeps);
  const auto leads = [&](const Swept& each) { return each.low > 0 && each.high >= all[0].low; };
  const auto leaders = std::ranges::count_if(all, leads);
  for (const Swept& each : all) {
    const double rate = median_of(each.rates).value;
    const char* mark = all.size() == 1 || !leads(each) ? "" : leaders > 1 ? " (tie)" : " (best)";
    summary.table.push_back({each.subject + mark, rate == 0 ? "none" : show_count(rate) + "/s",
                             each.high == 0 ? "-"
                                            : fmt::format("{}/s to {}/s", show_count(each.low),
                                                          show_count(each.high))});
  }
  std::map<std::string, std::vector<std::string>> subjects_by_caveat;
  for (const Sweep& sweep : results.sweeps) {
    const bool is_unexplained = sweep.caveat.empty() && sweep.highest_rate_per_s == 0;
    auto& names =
        subjects_by_caveat[is_unexplained ? "No rate that was tried met the limit." : sweep.caveat];
    if (std::ranges::count(names, sweep.subject) == 0) names.push_back(sweep.subject);
  }
  subjects_by_caveat.erase("");
  for (const auto& [caveat, names] : subjects_by_caveat)
    summary.notes.push_back(fmt::format("{}: {}", fmt::join(names, ", "), caveat));
  for (const Section& section : sections) append(summary.notes, section_notes(section, results));
  return summary;
}

Summary summarise_starvation(const std::vector<StarveRun>& runs) {
  Summary summary{
      "the worst lag of a timer, read, frame or task, " + runs.front().profile + " profile",
      {{"scenario", "lasts", "healthy", "starved", "with the remedy"}}};
  for (const StarveRun& run : runs) {
    auto& row = summary.table.emplace_back(
        std::vector{run.scenario, show_time(static_cast<double>(run.intensity_ns))});
    for (std::size_t variant = 0; variant < 3; ++variant)
      row.push_back(variant < run.variants.size() ? show_time(run.variants[variant].worst_lag_ns())
                                                  : "-");
  }
  return summary;
}

}  // namespace

std::vector<Summary> summarise(const Results& results, const std::vector<Section>& sections) {
  std::vector<Summary> summaries;
  if (results.sweeps.empty()) {
    for (const Section& section : sections) summaries.push_back(summarise_rates(section, results));
  } else {
    summaries.push_back(summarise_sweeps(results, sections));
  }
  if (!results.starve.empty()) summaries.push_back(summarise_starvation(results.starve));
  return summaries;
}

}  // namespace tickloop::lab
