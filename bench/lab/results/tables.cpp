#include "lab/results/tables.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <ranges>

#include "lab/results/statistics.hpp"

namespace tickloop::lab {
namespace {

/// `add_cells` makes the rest of a row.
template <class F>
Table table_of(std::vector<std::string> heading, const Ranking& ranking, const Results& results,
               F add_cells) {
  Table table{std::move(heading)};
  const auto leaders = std::ranges::count_if(ranking, &Standing::leads);
  for (const Standing& standing : ranking) {
    const char* mark = ranking.size() == 1 || !standing.leads ? ""
                       : leaders > 1                          ? " (tie)"
                                                              : " (best)";
    add_cells(table.emplace_back(1, standing.run.options.subject + mark), standing);
  }
  if (results.floor) add_cells(table.emplace_back(1, "floor"), standing_of(*results.floor));
  return table;
}

}  // namespace

bool holds_figures(const Table& table, std::size_t column) {
  return column != 0 && std::ranges::all_of(table | std::views::drop(1), [&](const auto& row) {
           const std::string& cell = row[column];
           return cell.empty() || cell == "none" || cell[0] == '-' || cell[0] == '+' ||
                  std::isdigit(static_cast<unsigned char>(cell[0])) != 0;
         });
}

Table typical_table(const Ranking& ranking, const Results& results) {
  return table_of(
      {"typical", "p50", "p99", "trust", "offered", "achieved", "rejected", "CPU/task"}, ranking,
      results, [](auto& row, const Standing& standing) {
        const StressRun& run = standing.run;
        row.insert(row.end(),
                   {show_time_of(standing.p50), show_times(standing.p99), standing.trust_text(),
                    show_count(run.offered_per_s) + "/s", show_count(run.achieved_per_s) + "/s",
                    show_count(static_cast<double>(run.rejected)), show_time(run.cpu_ns_per_task)});
      });
}

Table whole_run_table(const Ranking& ranking, const Results& results) {
  return table_of(
      {"whole run", "p50", "p90", "p99", "p99.9", "p99.99", "max", "raw p99", "gen p99"}, ranking,
      results, [](auto& row, const Standing& standing) {
        const StressRun& run = standing.run;
        for (const double percent : shown_percentiles)
          row.push_back(percent == 99 ? show_times(whole_run(run, percent))
                                      : show_percentile(run.latency_ns, percent));
        row.insert(row.end(), {show_max(run.latency_ns), show_percentile(run.uncorrected_ns, 99),
                               show_percentile(run.generator_lag_ns, 99)});
      });
}

std::string starve_title(const StarveRun& run) {
  return fmt::format("{}, for {} ({} profile). Remedy: {}.", run.description,
                     show_time(static_cast<double>(run.intensity_ns)), run.profile, run.remedy);
}

Table starve_table(const StarveRun& run) {
  Table table{{"worst lag", "timer", "I/O", "frame", "task"}};
  for (const StarveVariant& variant : run.variants) {
    auto& row = table.emplace_back(1, variant.name);
    for (const char* probe : probe_names)
      row.push_back(variant.probes.contains(probe) ? show_max(variant.probes.at(probe).lag_ns)
                                                   : "-");
  }
  return table;
}

std::string describe(const SavedSnapshot& snapshot) {
  const auto elapsed = static_cast<double>(std::max<std::int64_t>(snapshot.elapsed_ns, 1));
  return fmt::format("{} long, {:.0f}% busy; {} frames, {} late, {} dropped", show_time(elapsed),
                     100 * static_cast<double>(snapshot.busy_ns) / elapsed, snapshot.frames,
                     snapshot.late_frames, snapshot.dropped_frames);
}

Table snapshot_table(const SavedSnapshot& snapshot) {
  Table table{
      {"queue", "ran", "lag p50", "lag p99", "lag max", "run p50", "run max", "waiting", "oldest"}};
  const auto add_row = [&](const std::string& name, const tl::Histogram& lag,
                           const tl::Histogram& run, const std::string& waiting,
                           const std::string& oldest) {
    table.push_back({name, show_count(static_cast<double>(run.count())), show_percentile(lag, 50),
                     show_percentile(lag, 99), show_max(lag), show_percentile(run, 50),
                     show_max(run), waiting, oldest});
  };
  for (const auto& [name, queue] : snapshot.sources) {
    add_row(name, queue.lag_ns, queue.run_time_ns, std::to_string(queue.depth),
            show_time(static_cast<double>(queue.oldest_ns)));
  }
  for (const auto& [name, lane] : snapshot.lanes) {
    if (lane.waiting_ns.count() != 0 || lane.oldest_ns != 0)
      add_row("pool: " + name, lane.waiting_ns, lane.service_ns, "",
              show_time(static_cast<double>(lane.oldest_ns)));
  }
  return table;
}

Table site_table(const SavedSnapshot& snapshot) {
  constexpr std::size_t most = 10;
  Table table{{"site", "time", "share", "calls"}};
  const auto elapsed = static_cast<double>(std::max<std::int64_t>(snapshot.elapsed_ns, 1));
  for (const SavedSnapshot::Site& site : snapshot.sites | std::views::take(most)) {
    const auto time = static_cast<double>(site.time_ns);
    table.push_back({site.name(), show_time(time), fmt::format("{:.1f}%", 100 * time / elapsed),
                     show_count(static_cast<double>(site.calls))});
  }
  return table;
}

std::string chains_text(const SavedSnapshot& snapshot) {
  constexpr std::size_t most = 8;
  std::string text = fmt::format("The oldest of {} chains of awaits:\n", snapshot.chain_count);
  for (const auto& [owner, steps, count, age_ns] : snapshot.oldest_chains | std::views::take(most))
    text += fmt::format("  {}, {}{}, in {}\n", steps, show_time(static_cast<double>(age_ns)),
                        count > 1 ? fmt::format(" ({} times)", count) : "", owner);
  return text;
}

}  // namespace tickloop::lab
