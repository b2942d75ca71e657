#include "lab/report/report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "lab/report/chart.hpp"
#include "lab/report/style.hpp"
#include "lab/results/findings.hpp"

namespace lab {
namespace {

std::string paragraph(std::string_view style, std::string_view text) {
  return fmt::format(R"(<p class="{}">{}</p>)", style, escaped(text));
}

std::string diagnosis_html(std::string_view text) {
  return fmt::format(R"(<p class="diagnosis"><code>{}</code></p>)", escaped(text));
}

std::string table_html(const Table& table) {
  std::string html;
  for (const auto& row : table) {
    html += "<tr>";
    for (const std::string& cell : row)
      html += fmt::format("<{0}>{1}</{0}>", &row == table.data() ? "th" : "td", escaped(cell));
    html += "</tr>";
  }
  return R"(<div class="scroll"><table>)" + html + "</table></div>";
}

std::string charts_html(const std::vector<Chart>& charts, const std::vector<Line>& legend) {
  std::string html;
  for (const Chart& chart : charts) html += to_html(chart);
  return legend_html(legend) + R"(<div class="charts">)" + html + "</div>";
}

/// On an axis of 1 / (1 - percentile), which spreads the tail out.
Line percentile_line(std::string name, std::size_t series, const tl::Histogram& histogram) {
  Line line{std::move(name), series};
  for (int step = 1; step <= 60; ++step) {
    const double one_in = std::pow(10, step / 12.0);
    if (const auto value = supported_percentile(histogram, 100 - 100 / one_in))
      line.points.push_back({one_in, static_cast<double>(*value)});
  }
  return line;
}

Chart percentile_chart(std::string title, std::vector<Line> lines) {
  Chart chart{std::move(title),
              {.title = "percentile",
               .label = [](double one_in) { return fmt::format("{:.6g}%", 100 - 100 / one_in); }},
              {.label = show_time},
              std::move(lines)};
  fit_decades(chart.x, chart.lines, 0);
  fit_decades(chart.y, chart.lines, 1);
  return chart;
}

Chart load_chart(const Section& section, const std::vector<Line>& subjects, double percent) {
  Chart chart{fmt::format("p{} latency against load", percent),
              {.title = "achieved tasks a second", .label = show_count},
              {.label = show_time},
              subjects,
              true};
  for (Line& line : chart.lines) {
    for (const Group& group : section.groups) {
      const auto value = supported_percentile(group.total.latency_ns, percent);
      if (value && group.total.options.subject == line.name)
        line.points.push_back({group.total.achieved_per_s, static_cast<double>(*value)});
    }
  }
  fit_decades(chart.x, chart.lines, 0);
  fit_decades(chart.y, chart.lines, 1);
  return chart;
}

/// The rate that the most subjects ran at, and the middle one of those.
double typical_rate(const Section& section) {
  std::map<double, int> subjects_at;
  int most = 0;
  for (const Group& group : section.groups)
    most = std::max(most, ++subjects_at[group.total.options.rate_per_s]);
  std::erase_if(subjects_at, [most](const auto& entry) { return entry.second < most; });
  return std::next(subjects_at.begin(), static_cast<std::ptrdiff_t>(subjects_at.size() / 2))->first;
}

Line timeline_of(const StressRun& run, std::size_t series) {
  Line line{run.options.subject, series};
  for (const Window& window : run.windows)
    line.points.push_back({window.at_ms, static_cast<double>(window.p99_ns)});
  return line;
}

Chart timeline_chart(std::string title, std::vector<Line> lines) {
  Chart chart{std::move(title),
              {"time within the run, ms", false, 0, 1,
               [](double time) { return fmt::format("{:g}", time); }},
              {.label = show_time},
              std::move(lines)};
  for (const Line& line : chart.lines) {
    for (const auto& [time, latency] : line.points)
      chart.x.high = std::clamp(time, chart.x.high, 1e12);
  }
  fit_decades(chart.y, chart.lines, 1);
  return chart;
}

std::string stress_html(const Section& section, const Results& results) {
  std::vector<Line> timelines;
  std::vector<Line> subjects;
  std::vector<Line> percentiles;
  std::string rate_name;
  for (const double rate = typical_rate(section); const Group& group : section.groups) {
    const StressOptions& options = group.total.options;
    auto subject = std::ranges::find(subjects, options.subject, &Line::name);
    if (subject == subjects.end())
      subject = subjects.insert(subject, {options.subject, subjects.size()});
    if (options.rate_per_s != rate) continue;
    percentiles.push_back(
        percentile_line(options.subject, subject->series, group.total.latency_ns));
    if (!group.total.windows.empty())
      timelines.push_back(timeline_of(group.total, subject->series));
    rate_name = options.describe_rate();
  }
  std::vector<Line> legend = subjects;
  if (results.floor) {
    percentiles.push_back(percentile_line("floor", subjects.size(), results.floor->latency_ns));
    timelines.push_back(timeline_of(*results.floor, subjects.size()));
    legend.push_back({"floor", subjects.size()});
  }
  std::vector<Chart> charts{percentile_chart("Latency by percentile, " + rate_name, percentiles)};
  if (!timelines.empty())
    charts.push_back(
        timeline_chart("Latency over time: each window's p99, " + rate_name, timelines));
  charts.insert(charts.end(),
                {load_chart(section, subjects, 50), load_chart(section, subjects, 99)});

  std::string html =
      "<section><h3>" + escaped(section.title) + "</h3>" + charts_html(charts, legend);
  html += table_html(stress_table(section, results));
  if (const Table intervals = interval_table(section, results); intervals.size() > 1)
    html += table_html(intervals);
  for (const std::string& note : stress_notes(section, results)) html += paragraph("note", note);
  return html + "</section>";
}

std::string starve_html(const StarveRun& run) {
  constexpr std::array<const char*, probe_names.size()> shown_names{"timer", "I/O", "frame",
                                                                    "posted task"};
  std::vector<Chart> charts;
  std::vector<Line> every_line;
  double end_ms = 1;
  for (const StarveVariant& variant : run.variants) {
    Chart& chart = charts.emplace_back(Chart{"Lag: " + variant.name});
    for (std::size_t index = 0; index < probe_names.size(); ++index) {
      Line& line = chart.lines.emplace_back(Line{shown_names.at(index), index});
      if (!variant.probes.contains(probe_names.at(index))) continue;
      for (const auto& [time, lag] : variant.probes.at(probe_names.at(index)).timeline_ms) {
        line.points.push_back({time, std::max(lag * 1e6, 10e3)});
        end_ms = std::clamp(time, end_ms, 1e9);
      }
      every_line.push_back(line);
    }
  }
  Axis lag{.label = show_time};
  fit_decades(lag, every_line, 1);
  for (Chart& chart : charts) {
    chart.x = {"when it was due, ms", false, 0, end_ms,
               [](double time) { return fmt::format("{:g}", time); }};
    chart.y = lag;
  }

  std::string html = fmt::format("<section><h3>{}</h3>{}", escaped(run.scenario),
                                 paragraph("", starve_title(run)));
  if (!charts.empty()) html += charts_html(charts, charts.front().lines);
  for (const StarveVariant& variant : run.variants) {
    for (const std::string& line : variant.diagnosis)
      html += diagnosis_html(variant.name + ": " + line);
  }
  return html + table_html(starve_table(run)) + "</section>";
}

std::string snapshot_html(const SavedSnapshot& snapshot) {
  std::vector<Line> lags;
  std::vector<Line> run_times;
  for (const auto& [name, queue] : snapshot.sources) {
    lags.push_back(percentile_line(name, lags.size(), queue.lag_ns));
    run_times.push_back(percentile_line(name, run_times.size(), queue.run_time_ns));
  }
  std::string html = "<section><h3>" + escaped(describe(snapshot)) + "</h3>";
  html += charts_html({percentile_chart("Lag by percentile", lags),
                       percentile_chart("Run time by percentile", run_times)},
                      lags);
  for (const auto& report : snapshot.reports) html += diagnosis_html(report.text);
  if (!snapshot.oldest_chains.empty()) html += diagnosis_html(chains_text(snapshot));
  html += table_html(snapshot_table(snapshot));
  return html + (snapshot.sites.empty() ? "" : table_html(site_table(snapshot))) + "</section>";
}

std::string results_html(const Results& results) {
  const char* heading = results.snapshot         ? "Monitor snapshot"
                        : results.starve.empty() ? "Stress"
                                                 : "Starvation";
  std::string html =
      fmt::format("<h2>{}</h2><p><code>{}</code></p>", heading, escaped(results.command));
  if (const std::vector<std::string> sentences = findings(results); !sentences.empty())
    html += paragraph("result", fmt::format("{}", fmt::join(sentences, " ")));
  if (results.snapshot) return html + snapshot_html(*results.snapshot);
  html += paragraph("note", results.machine.describe());
  if (results.interrupted)
    html += paragraph("result", "Interrupted: this is what had been measured by then.");
  for (const Sweep& sweep : results.sweeps) html += paragraph("result", describe(sweep));
  for (const Section& section : stress_sections(results)) html += stress_html(section, results);
  for (const StarveRun& run : results.starve) html += starve_html(run);
  return html;
}

}  // namespace

std::string to_html(const std::vector<Results>& all) {
  std::string body;
  for (const Results& results : all) body += results_html(results) + '\n';
  return fmt::format(R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>tickloop lab report</title><style>{}</style>
<h1>tickloop lab report</h1><p>Lower is better on every chart. Scales of time are logarithmic.</p>
{}</html>
)",
                     style_sheet, body);
}

}  // namespace lab
