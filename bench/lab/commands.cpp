#include "lab/commands.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "lab/output.hpp"
#include "lab/report/report.hpp"
#include "lab/results/compare.hpp"
#include "lab/results/exports.hpp"
#include "lab/results/result_file.hpp"
#include "lab/results/text.hpp"
#include "lab/session.hpp"
#include "lab/starve/starve.hpp"
#include "lab/stress/stress.hpp"

namespace tickloop::lab {
namespace {

using Path = std::filesystem::path;

/// Before a run, so that a mistyped path does not cost its results.
void check_outputs(const Outputs& outputs) {
  std::set<Path> seen;
  for (const auto& [option, path] : {std::pair{"--json", outputs.json},
                                     {"--csv", outputs.csv},
                                     {"--html", outputs.html},
                                     {"--hdr", outputs.hdr},
                                     {"--trace", outputs.trace}}) {
    if (path.empty()) continue;
    if (!seen.insert(std::filesystem::absolute(path).lexically_normal()).second)
      throw UsageError(fmt::format("{}: another option writes {} too", option, path.string()));
    check_writable(option, path);
  }
}

/// `path` itself if it is the only one, and otherwise with `tag` before its extension.
Path tagged(const Path& path, bool only, const std::string& tag) {
  return only || path.empty() ? path
                              : Path(path).replace_filename(path.stem().string() + "-" + tag +
                                                            path.extension().string());
}

int finish(Results& results, const Outputs& outputs, Output output = {}) {
  results.interrupted = interrupted();
  output.write("--json", outputs.json, [&] { return to_json_text(results); });
  output.write("--csv", outputs.csv, [&] { return to_csv(results); });
  output.write("--html", outputs.html, [&] { return to_html({results}); });
  if (!outputs.hdr.empty()) {
    const std::vector<Group> groups = group_repetitions(results.stress);
    for (const Group& group : groups) {
      const std::string tag =
          fmt::format("{}-{:.0f}", group.total.options.subject, group.total.options.rate_per_s);
      output.write("--hdr", tagged(outputs.hdr, groups.size() == 1, tag),
                   [&] { return to_hdr_text(group.total.latency_ns); });
    }
  }
  if (!output.finish(to_text(results, outputs.verbose))) return 2;
  if (results.failed()) return 1;
  return results.interrupted ? 130 : 0;
}

/// Makes the payload the real size of a task.
void settle_payload(StressOptions& options, const Workload* workload) {
  if (workload != nullptr && workload->bytes != 0) {
    const auto needed = static_cast<std::int64_t>(sizeof(detail::Stamp) + workload->bytes);
    if (options.payload_bytes != 0 && options.payload_bytes < needed)
      throw UsageError(fmt::format("--payload: a task of the workload {} has at least {} bytes",
                                   workload->name, needed));
    options.payload_bytes = std::max(options.payload_bytes, needed);
  }
  if (options.payload_bytes > static_cast<std::int64_t>(detail::task_sizes.back()))
    throw UsageError("--payload: a task from --source threads has at most 64k");
  if (options.payload_bytes != 0)
    options.payload_bytes =
        static_cast<std::int64_t>(detail::task_sizes.at(task_size_index(options.payload_bytes)));
}

/// Spells out "all" and "mix", and refuses options that contradict each other.
void settle(StressCommand& command, const Catalogue& catalogue) {
  StressOptions& options = command.options;
  if (std::ranges::count(command.subjects, "all") != 0)
    command.subjects = catalogue.subject_names();
  if (options.workload == "none") options.workload.clear();
  if (std::ranges::count(options.sources, "mix") != 0)
    options.sources = {"threads", "timers", "files", "network", "cpu"};
  const std::set<std::string> sources(options.sources.begin(), options.sources.end());
  options.sources.assign(sources.begin(), sources.end());
  const bool has_peer = std::ranges::any_of(
      command.subjects, [](const std::string& name) { return name != "tickloop"; });
  if (has_peer && sources != std::set<std::string>{"threads"})
    throw UsageError("--source: any but threads needs --subject tickloop");
  if (!options.workload.empty() && sources != std::set<std::string>{"threads"})
    throw UsageError("--source: any but threads needs --workload none");
  if (sources.contains("threads"))
    settle_payload(options, catalogue.workload_named(options.workload));
  if (options.closed_loop() && command.sweep)
    throw UsageError("--sweep: a flat-out load has no rate to sweep");
  if (options.payload_bytes * options.capacity > std::int64_t{4} << 30)
    throw UsageError("--payload: times --capacity, it is more than 4 GiB");
  if (options.closed_loop()) command.rates = {0};
  if (command.sweep) command.rates.resize(1);
}

}  // namespace

int stress_command(const Catalogue& catalogue, StressCommand command, const Outputs& outputs,
                   const std::string& command_line) {
  settle(command, catalogue);
  check_outputs(outputs);
  Results results{Machine::this_one(), command_line};
  std::vector<StressOptions> configurations;
  for (const double rate : command.rates) {
    for (const std::string& subject : command.subjects) {
      StressOptions& options = configurations.emplace_back(command.options);
      options.subject = subject;
      options.rate_per_s = rate;
    }
  }
  Rig rig(catalogue, command.options, command.pin);
  for (std::int64_t repetition = 0; repetition < command.repeat && !interrupted(); ++repetition) {
    const auto repeat = static_cast<double>(command.repeat);
    rig.progress = {static_cast<double>(repetition) / repeat,
                    static_cast<double>(repetition + 1) / repeat};
    if (command.sweep) {
      run_sweep(rig, configurations, tl::Duration(command.limit_ns), results);
    } else {
      std::ranges::move(run_stress(rig, configurations), std::back_inserter(results.stress));
    }
  }
  rig.describe_machine(results);
  return finish(results, outputs);
}

int starve_command(const StarveCommand& command, const Outputs& outputs,
                   const std::string& command_line) {
  check_outputs(outputs);
  std::vector<const Scenario*> chosen;
  for (const Scenario& scenario : scenarios()) {
    const auto names = [&](std::string_view name) {
      return std::ranges::count(command.scenarios, name) != 0;
    };
    if (command.scenarios.empty() || names("all") || names(scenario.name))
      chosen.push_back(&scenario);
  }
  Results results{Machine::this_one(), command_line};
  Output output;
  for (const Scenario* scenario : chosen) {
    for (int divisor = command.sweep ? 8 : 1; divisor >= 1 && !interrupted(); divisor /= 2) {
      const Path trace =
          divisor == 1 ? tagged(outputs.trace, chosen.size() == 1, std::string(scenario->name))
                       : Path();
      std::string text;
      results.starve.push_back(run_scenario(*scenario, command.profile,
                                            tl::Duration(command.intensity_ns / divisor),
                                            trace.empty() ? nullptr : &text));
      if (!text.empty()) output.write("--trace", trace, [&] { return std::move(text); });
    }
  }
  return finish(results, outputs, std::move(output));
}

int report_command(const std::vector<Path>& files, const Outputs& outputs) {
  const Path& html = outputs.html;
  std::vector<Results> all;
  for (const Path& file : files) {
    std::error_code ignored;
    if (std::filesystem::equivalent(file, html, ignored))
      throw UsageError("--html: it would overwrite " + file.string());
    all.push_back(load_results(file));
  }
  Output output;
  output.write("--html", html, [&] { return to_html(all); });
  std::string text;
  for (const Results& results : all)
    text += html.empty() ? (text.empty() ? "" : "\n") + to_text(results, outputs.verbose) : "";
  return output.finish(text) ? 0 : 2;
}

int compare_command(const Path& before, const Path& after) {
  const Results old = load_results(before);
  const Comparison comparison = compare(old, load_results(after));
  if (!Output().finish(comparison.text)) return 2;
  return comparison.regression ? 1 : 0;
}

}  // namespace tickloop::lab
