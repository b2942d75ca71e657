#include "lab/results/tables.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace lab {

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

Table stress_table(const Section& section) {
  Table table{{"subject", "target", "offered", "achieved", "rejected", "p50", "p90", "p99", "p99.9",
               "p99.99", "max", "raw p99", "gen p99", "CPU/task"}};
  for (const Group& group : section.groups) {
    const StressRun& run = group.total;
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

std::vector<std::string> stress_notes(const Section& section, const Machine& machine) {
  std::vector<std::string> notes;
  int threads = 0;
  for (const Group& group : section.groups) {
    const StressRun& run = group.total;
    const std::string name = run.options.subject + " at " + run.options.describe_rate();
    threads = std::max(threads, run.threads);
    if (!std::ranges::all_of(group.runs, &StressRun::sound)) {
      notes.push_back(fmt::format(
          "FAILED: {}: offered {}, but {} completed, {} rejected, {} still queued; {} doubled or "
          "out of order",
          name, run.offered, run.completed, run.rejected, run.still_queued, run.misordered));
    }
    if (run.still_queued != 0)
      notes.push_back(
          fmt::format("{}: {} tasks were still queued at the end; their latency is a lower bound.",
                      name, run.still_queued));
    if (!run.options.closed_loop() && run.offered_per_s < run.options.rate_per_s * 0.9 &&
        run.generator_lag_ns.max() > 10'000'000) {
      notes.push_back(name + ": the generator could not keep up.");
    }
  }
  if (threads > machine.cores) {
    notes.push_back(fmt::format(
        "There are more threads than cores ({} on {}), so the figures include the OS scheduler.",
        threads, machine.cores));
  }
  if (section.groups.front().total.options.closed_loop()) {
    notes.emplace_back(
        "Closed-loop load measures the top rate. Its latency is only that of a queue kept full.");
  } else {
    notes.emplace_back(
        "Latency counts from the planned send time; raw is uncorrected, gen is the generator's "
        "lag, - is too few samples.");
  }
  return notes;
}

std::string describe(const Sweep& sweep) {
  const std::string limit = show_time(static_cast<double>(sweep.p99_limit_ns));
  if (sweep.highest_rate_per_s == 0)
    return fmt::format("{}: no rate that was tried kept p99 within {}", sweep.subject, limit);
  return fmt::format("{}: the highest rate with p99 within {} is {}/s", sweep.subject, limit,
                     show_count(sweep.highest_rate_per_s));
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
    if (lane.service_ns.count() != 0)
      add_row("pool: " + name, lane.waiting_ns, lane.service_ns, "", "");
  }
  return table;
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
  for (const Section& section : stress_sections(results)) {
    text += fmt::format("\n{}\n{}", section.title, to_text(stress_table(section)));
    for (const std::string& note : stress_notes(section, results.machine))
      text += "  " + note + '\n';
  }
  for (const Sweep& sweep : results.sweeps) text += '\n' + describe(sweep) + '\n';
  for (const StarveRun& run : results.starve) {
    text +=
        fmt::format("\n{}: {}\n{}", run.scenario, starve_title(run), to_text(starve_table(run)));
    for (const StarveVariant& variant : run.variants) {
      for (const std::string& line : variant.diagnosis)
        text += fmt::format("  {}: {}\n", variant.name, line);
    }
  }
  if (results.snapshot) {
    text += describe(*results.snapshot) + '\n' + to_text(snapshot_table(*results.snapshot));
    for (const auto& report : results.snapshot->reports) text += "  " + report.text + '\n';
  }
  if (results.interrupted) text += "\nInterrupted: this is what had been measured by then.\n";
  return printable(text);
}

std::string printable(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char letter) { return letter < ' ' && letter != '\n'; }, '?');
  return text;
}

}  // namespace lab
