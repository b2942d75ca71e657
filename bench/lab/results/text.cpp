#include "lab/results/text.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <ranges>

#include "lab/results/summary.hpp"

namespace tickloop::lab {
namespace {

/// A report's stack is on lines of its own.
std::string indented(std::string_view report) {
  std::string text;
  for (const char letter : report) text += letter == '\n' ? "\n  " : std::string(1, letter);
  return text;
}

std::string summary_text(const Summary& summary) {
  std::string text = wrapped(summary.title) + to_text(summary.table);
  for (const std::string& note : summary.notes) text += wrapped(note);
  return text;
}

std::string details_text(const Section& section, const Results& results) {
  std::string text;
  std::vector<const Standing*> shown;
  for (const Ranking& ranking : section.rankings) {
    text += fmt::format("\nAt {}\n{}{}", ranking.front().run.options.describe_rate(),
                        to_text(typical_table(ranking, results)),
                        to_text(whole_run_table(ranking, results)));
    for (const Standing& standing : ranking) shown.push_back(&standing);
  }
  text += '\n' + wrapped(typical_table_key) + wrapped(whole_run_table_key);
  for (const std::string& sentence : explain_trust(shown, results)) text += wrapped(sentence);
  return text;
}

std::string details_text(const StarveRun& run) {
  std::string text =
      '\n' + wrapped(run.scenario + ": " + starve_title(run)) + to_text(starve_table(run));
  for (const StarveVariant& variant : run.variants) {
    for (const std::string& line : variant.diagnosis)
      text += wrapped(variant.name + ": " + line, "  ");
  }
  return text;
}

/// One of the Monitor's diagnoses, as a sample.
std::string sample_diagnosis(const std::vector<StarveRun>& runs) {
  for (const StarveRun& run : runs) {
    if (run.variants.size() < 2 || run.variants[1].diagnosis.empty()) continue;
    const std::string& diagnosis = run.variants[1].diagnosis.front();
    return wrapped(fmt::format("The Monitor on {}: {}. Remedy: {}.", run.scenario,
                               diagnosis.substr(0, diagnosis.find('\n')), run.remedy));
  }
  return {};
}

}  // namespace

std::string to_text(const Results& results, bool verbose) {
  if (results.snapshot) return printable(results.command + '\n' + to_text(*results.snapshot));
  std::string text = verbose ? wrapped(results.machine.describe()) : "";
  const std::vector<Section> sections = stress_sections(results);
  for (const Summary& summary : summarise(results, sections)) text += summary_text(summary);
  if (verbose) {
    for (const Section& section : sections) text += details_text(section, results);
  }
  if (verbose || results.starve.size() == 1) {
    for (const StarveRun& run : results.starve) text += details_text(run);
  } else {
    text += sample_diagnosis(results.starve);
  }
  if (results.interrupted) text += "Interrupted: this is what had been measured by then.\n";
  return printable(text);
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
  std::vector<std::string> lines(table.size());
  for (std::size_t column = 0; column < table.front().size(); ++column) {
    std::size_t width = 0;
    for (const auto& row : table) width = std::max(width, row[column].size());
    const bool to_the_right = holds_figures(table, column);
    for (std::size_t row = 0; row < table.size(); ++row) {
      const std::string& cell = table[row][column];
      lines[row] += to_the_right ? fmt::format("  {:>{}}", cell, width)
                                 : fmt::format("  {:<{}}", cell, width);
    }
  }
  std::string text;
  for (const std::string& line : lines)
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  return text;
}

std::string wrapped(std::string_view text, std::string_view indent) {
  const std::size_t width = 80 - indent.size();
  std::string lines;
  for (const auto part : std::views::split(text, '\n')) {
    for (std::string_view rest(part.begin(), part.end()); !rest.empty();) {
      std::size_t end = rest.size() <= width ? rest.size() : rest.rfind(' ', width);
      // A number stays with its unit.
      if (end < rest.size() && end > 0 &&
          std::isdigit(static_cast<unsigned char>(rest[end - 1])) != 0)
        end = rest.rfind(' ', end - 1);
      // A word that is longer than a line stays whole.
      if (end == std::string_view::npos || end <= rest.find_first_not_of(' '))
        end = std::min(rest.find(' ', width), rest.size());
      lines += fmt::format("{}{}\n", indent, rest.substr(0, end));
      rest.remove_prefix(std::min(end + 1, rest.size()));
    }
  }
  return lines;
}

std::string printable(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char letter) { return (letter < ' ' && letter != '\n') || letter == 0x7F; },
      '?');
  return text;
}

}  // namespace tickloop::lab
