#include "lab/report/report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "lab/report/chart.hpp"
#include "lab/report/style.hpp"
#include "lab/results/summary.hpp"

namespace tickloop::lab {
namespace {

std::string paragraph(std::string_view style, std::string_view text) {
  return fmt::format(R"(<p class="{}">{}</p>)", style, escaped(text));
}

std::string diagnosis_html(std::string_view text) {
  return fmt::format(R"(<p class="diagnosis"><code>{}</code></p>)", escaped(text));
}

/// On a narrow screen, each row of a table of over five columns becomes a block of labelled cells.
std::string table_html(const Table& table) {
  const std::vector<std::string>& heading = table.front();
  std::vector<bool> figures;
  for (std::size_t column = 0; column < heading.size(); ++column)
    figures.push_back(holds_figures(table, column));
  std::string html;
  for (const auto& row : table) {
    const bool is_heading = &row == &heading;
    const bool leads = row[0].ends_with(" (best)") || row[0].ends_with(" (tie)") ||
                       (heading.size() > 1 && heading[1] == "best" && !row[1].starts_with("(#"));
    html += is_heading ? R"(<tr class="heading">)" : leads ? R"(<tr class="leads">)" : "<tr>";
    for (std::size_t column = 0; column < row.size(); ++column) {
      const bool warns = !is_heading && heading[column] == "trust" && row[column] != "yes";
      html +=
          fmt::format(R"(<{0} class="{1}" data-label="{2}">{3}</{0}>)", is_heading ? "th" : "td",
                      warns             ? "warning"
                      : figures[column] ? "figure"
                                        : "",
                      escaped(heading[column]), escaped(row[column]));
    }
    html += "</tr>";
  }
  return fmt::format(R"(<table class="{}">{}</table>)", heading.size() > 5 ? "wide" : "narrow",
                     html);
}

std::string notes_html(const std::vector<std::string>& notes) {
  std::string html;
  for (const std::string& note : notes) html += paragraph("note", note);
  return html;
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

/// Each subject has one colour in all the charts of a section.
std::size_t series_of(const Section& section, const std::string& subject) {
  return static_cast<std::size_t>(std::ranges::find(section.subjects, subject) -
                                  section.subjects.begin());
}

Chart load_chart(const Section& section, const char* name,
                 std::optional<Estimate> Standing::* figure) {
  Chart chart{fmt::format("Typical {} against load", name),
              {.title = "achieved tasks a second", .label = show_count},
              {.label = show_time},
              {},
              true};
  for (const std::string& subject : section.subjects)
    chart.lines.push_back({subject, chart.lines.size()});
  for (const Ranking& ranking : section.rankings) {
    for (const Standing& standing : ranking) {
      if (const auto& value = standing.*figure)
        chart.lines[series_of(section, standing.run.options.subject)].points.push_back(
            {standing.run.achieved_per_s, value->value});
    }
  }
  fit_decades(chart.x, chart.lines, 0);
  fit_decades(chart.y, chart.lines, 1);
  return chart;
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

std::string rate_html(const Ranking& ranking, const Section& section, const Results& results) {
  std::vector<Line> percentiles;
  std::vector<Line> timelines;
  const auto draw = [&](const StressRun& run, std::size_t series) {
    percentiles.push_back(percentile_line(run.options.subject, series, run.latency_ns));
    if (!run.windows.empty()) timelines.push_back(timeline_of(run, series));
  };
  std::vector<const Standing*> shown;
  for (const Standing& standing : ranking) {
    draw(standing.run, series_of(section, standing.run.options.subject));
    shown.push_back(&standing);
  }
  if (results.floor) draw(*results.floor, grey_series);
  std::vector<Chart> charts{
      percentile_chart("Latency by percentile, in the whole run", percentiles)};
  if (!timelines.empty())
    charts.push_back(timeline_chart("Latency over time: each window's p99", timelines));

  // A sweep has dozens of rates, which are only its evidence.
  return fmt::format(
      "<details{}><summary>At {}</summary>{}{}{}{}{}{}</details>",
      results.sweeps.empty() ? " open" : "", ranking.front().run.options.describe_rate(),
      table_html(typical_table(ranking, results)), notes_html(explain_trust(shown, results)),
      paragraph("note", typical_table_key), charts_html(charts, percentiles),
      table_html(whole_run_table(ranking, results)), paragraph("note", whole_run_table_key));
}

std::string stress_html(const Section& section, const Results& results) {
  std::string html;
  if (section.rankings.size() > 1) {
    const Chart medians = load_chart(section, "p50", &Standing::p50);
    html = "<section>" +
           charts_html({medians, load_chart(section, "p99", &Standing::p99)}, medians.lines) +
           "</section>";
  }
  for (const Ranking& ranking : section.rankings) html += rate_html(ranking, section, results);
  return html;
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
  if (!snapshot.worst_reports.empty())
    html += diagnosis_html("The worst report: " + snapshot.worst_reports.front().text);
  for (const auto& report : snapshot.reports) html += diagnosis_html(report.text);
  if (!snapshot.oldest_chains.empty()) html += diagnosis_html(chains_text(snapshot));
  html += table_html(snapshot_table(snapshot));
  return html + (snapshot.sites.empty() ? "" : table_html(site_table(snapshot))) + "</section>";
}

std::string results_html(const Results& results) {
  const char* heading = results.snapshot         ? "Monitor snapshot"
                        : results.starve.empty() ? "Stress"
                                                 : "Starvation";
  std::string html = fmt::format("<h2>{}</h2>", heading);
  const std::string command = "<p><code>" + escaped(results.command) + "</code></p>";
  if (results.snapshot) return html + command + snapshot_html(*results.snapshot);
  const std::vector<Section> sections = stress_sections(results);
  for (const Summary& summary : summarise(results, sections)) {
    html +=
        fmt::format(R"(<section class="answer"><h3>{}</h3>{}{}</section>)", escaped(summary.title),
                    table_html(summary.table), notes_html(summary.notes));
  }
  if (results.interrupted)
    html += paragraph("warning", "Interrupted: this is what had been measured by then.");
  html += command +
          paragraph("note",
                    results.machine.describe() +
                        ". Lower is better on every chart, and scales of latency are logarithmic.");
  for (const Section& section : sections) html += stress_html(section, results);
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
<h1>tickloop lab report</h1>
{}</html>
)",
                     style_sheet, body);
}

}  // namespace tickloop::lab
