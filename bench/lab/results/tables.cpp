#include "lab/results/tables.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "lab/results/findings.hpp"
#include "lab/results/statistics.hpp"

namespace lab {
namespace {

/// A report's stack is on lines of its own.
std::string indented(std::string_view report) {
  std::string text;
  for (const char letter : report) text += letter == '\n' ? "\n  " : std::string(1, letter);
  return text;
}

}  // namespace
namespace {

std::vector<const StressRun*> rows_of(const Section& section, const Results& results) {
  std::vector<const StressRun*> rows;
  for (const Group& group : section.groups) rows.push_back(&group.total);
  if (results.floor) rows.push_back(&*results.floor);
  return rows;
}

}  // namespace

std::vector<Section> stress_sections(const Results& results) {
  std::vector<Section> sections;
  std::map<std::string, std::size_t> by_title;
  for (Group& group : group_repetitions(results.stress)) {
    const auto [found, is_new] =
        by_title.try_emplace(group.total.options.describe(), sections.size());
    if (is_new) sections.push_back({found->first});
    sections[found->second].groups.push_back(std::move(group));
  }
  for (Section& section : sections) {
    std::ranges::sort(section.groups, {}, [](const Group& group) {
      return std::pair(group.total.options.rate_per_s, group.runs.front());
    });
  }
  return sections;
}

Table stress_table(const Section& section, const Results& results) {
  Table table{{"subject", "target", "offered", "achieved", "rejected", "p50", "p90", "p99", "p99.9",
               "p99.99", "max", "raw p99", "gen p99", "CPU/task"}};
  for (const StressRun* each : rows_of(section, results)) {
    const StressRun& run = *each;
    auto& row = table.emplace_back();
    row = {run.options.subject, run.options.describe_rate(), show_count(run.offered_per_s) + "/s",
           show_count(run.achieved_per_s) + "/s", show_count(static_cast<double>(run.rejected))};
    for (const double percent : shown_percentiles)
      row.push_back(show_percentile(run.latency_ns, percent));
    row.insert(row.end(),
               {show_max(run.latency_ns), show_percentile(run.uncorrected_ns, 99),
                show_percentile(run.generator_lag_ns, 99), show_time(run.cpu_ns_per_task)});
  }
  return table;
}

Table interval_table(const Section& section, const Results& results) {
  Table table{{"95% intervals", "target", "windows", "typical p50", "typical p99", "whole p50",
               "whole p99", "whole p99.9"}};
  for (const StressRun* run : rows_of(section, results)) {
    if (run->windows.empty()) continue;
    table.push_back({run->options.subject, run->options.describe_rate(),
                     std::to_string(run->windows.size()),
                     show_times(typical(*run, &Window::p50_ns)),
                     show_times(typical(*run, &Window::p99_ns)), show_times(whole_run(*run, 50)),
                     show_times(whole_run(*run, 99)), show_times(whole_run(*run, 99.9))});
  }
  return table;
}

std::string describe(const Sweep& sweep) {
  const std::string limit = show_time(static_cast<double>(sweep.p99_limit_ns));
  std::string text =
      sweep.highest_rate_per_s == 0
          ? fmt::format("{}: no rate that was tried kept p99 within {}", sweep.subject, limit)
          : fmt::format("{}: the highest rate with p99 within {} is {}/s", sweep.subject, limit,
                        show_count(sweep.highest_rate_per_s));
  if (const auto [low, high] = sweep.range_per_s; high != 0)
    text += fmt::format(" (range {}/s to {}/s)", show_count(low), show_count(high));
  return sweep.caveat.empty() ? text : text + "\n  " + sweep.caveat;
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
  for (const auto& [site, label, time_ns, calls] : snapshot.sites) {
    if (table.size() > most) break;
    const auto time = static_cast<double>(time_ns);
    std::string name = label.empty() ? site : fmt::format("{} ({})", site, label);
    std::ranges::replace(name, '\n', ' ');
    table.push_back({name, show_time(time), fmt::format("{:.1f}%", 100 * time / elapsed),
                     show_count(static_cast<double>(calls))});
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

std::string to_text(const SavedSnapshot& snapshot) {
  std::string text = describe(snapshot) + '\n' + to_text(snapshot_table(snapshot));
  if (!snapshot.sites.empty()) text += '\n' + to_text(site_table(snapshot));
  if (!snapshot.oldest_chains.empty()) text += '\n' + chains_text(snapshot);
  if (!snapshot.worst_reports.empty()) text += "\nThe worst reports:\n";
  for (const auto& report : snapshot.worst_reports)
    text += fmt::format("  at {}: {}\n", show_time(static_cast<double>(report.at_ns)),
                        indented(report.text));
  if (!snapshot.reports.empty()) text += "\nThe latest reports:\n";
  for (const auto& report : snapshot.reports) text += "  " + indented(report.text) + '\n';
  return text;
}

std::string to_text(const Table& table) {
  std::vector<std::size_t> widths(table.front().size());
  for (const auto& row : table) {
    for (std::size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  std::string text;
  for (const auto& row : table) {
    text += fmt::format("  {:<{}}", row[0], widths[0]);
    for (std::size_t column = 1; column < row.size(); ++column)
      text += fmt::format("  {:>{}}", row[column], widths[column]);
    text += '\n';
  }
  return text;
}

std::string to_text(const Results& results) {
  std::string text = (results.snapshot ? results.command : results.machine.describe()) + '\n';
  for (const std::string& sentence : findings(results)) text += sentence + '\n';
  for (const Section& section : stress_sections(results)) {
    text += fmt::format("\n{}\n{}", section.title, to_text(stress_table(section, results)));
    if (const Table intervals = interval_table(section, results); intervals.size() > 1)
      text += '\n' + to_text(intervals);
    for (const std::string& note : stress_notes(section, results)) text += "  " + note + '\n';
  }
  for (const Sweep& sweep : results.sweeps) text += '\n' + describe(sweep) + '\n';
  for (const StarveRun& run : results.starve) {
    text +=
        fmt::format("\n{}: {}\n{}", run.scenario, starve_title(run), to_text(starve_table(run)));
    for (const StarveVariant& variant : run.variants) {
      for (const std::string& line : variant.diagnosis)
        text += fmt::format("  {}: {}\n", variant.name, indented(line));
    }
  }
  if (results.snapshot) text += to_text(*results.snapshot);
  if (results.interrupted) text += "\nInterrupted: this is what had been measured by then.\n";
  return printable(text);
}

std::string printable(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char letter) { return (letter < ' ' && letter != '\n') || letter == 0x7F; },
      '?');
  return text;
}

}  // namespace lab
