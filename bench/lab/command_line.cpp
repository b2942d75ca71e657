// The command line of tickloop-lab, and of a program that links the lab.
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <cerrno>
#include <cmath>
#include <csignal>
#include <ranges>

#include "lab/choices.hpp"
#include "lab/commands.hpp"
#include "lab/session.hpp"
#include "lab/starve/accuracy.hpp"
#include "lab/starve/scenarios.hpp"
#include "lab/top.hpp"

namespace tickloop::lab {
namespace {

using Parser = double (*)(std::string_view);
using Words = std::vector<std::string>;

struct Quantity {
  const char* type_name;
  Parser parse;
  std::string (*show)(double);
};

constexpr Quantity count_quantity{"COUNT", parse_count, show_count};
constexpr Quantity size_quantity{"BYTES", parse_size, show_count};
constexpr Quantity time_quantity{
    "TIME", [](std::string_view text) { return static_cast<double>(parse_time(text).count()); },
    show_time};

double parse_within(const std::string& option, const Quantity& quantity, const std::string& text,
                    double low, double high) {
  try {
    const double value = quantity.parse(text);
    if (value >= low && value <= high) return value;
    throw UsageError(
        fmt::format("'{}' is not from {} to {}", text, quantity.show(low), quantity.show(high)));
  } catch (const UsageError& error) {
    throw UsageError(option + ": " + error.what());
  }
}

CLI::Option* add_quantity(CLI::App& app, const std::string& name, const Quantity& quantity,
                          std::int64_t& target, double low, double high, const std::string& help) {
  const auto store = [=, &target](const std::string& text) {
    const double value = parse_within(name, quantity, text, low, high);
    if (std::abs(value - std::round(value)) > 1e-6)
      throw UsageError(fmt::format("{}: '{}' is not a whole number", name, text));
    target = std::llround(value);
  };
  return app.add_option_function<std::string>(name, store, help)
      ->type_name(quantity.type_name)
      ->default_str(quantity.show(static_cast<double>(target)));
}

template <class Target, class Choices>
CLI::Option* add_choice(CLI::App& app, const std::string& name, Target& target,
                        const Choices& choices, const std::string& help) {
  return app.add_option(name, target, help)
      ->transform(CLI::IsMember(choices, CLI::ignore_case))
      ->type_name("")
      ->capture_default_str();
}

void add_verbose(CLI::App& app, Outputs& outputs) {
  app.add_flag("-v,--verbose", outputs.verbose, "Print every figure, and not only the answer");
}

/// Each of `commands` follows the program's name.
void add_examples(CLI::App& app, const Words& commands) {
  std::string text = "Examples:";
  for (const std::string& command : commands)
    text += fmt::format("\n  {} {}", program_invocation_short_name, command);
  app.footer(text);
}

void add_outputs(CLI::App& app, Outputs& outputs) {
  add_verbose(app, outputs);
  app.add_option("--json", outputs.json, "Write everything, for report and compare")
      ->type_name("FILE");
  app.add_option("--csv", outputs.csv, "Write a row for each run")->type_name("FILE");
  app.add_option("--html", outputs.html, "Write a page with charts")->type_name("FILE");
}

/// In "10,000", "1,500k" and "2,5M" the comma could be a number's as well as a list's.
bool comma_is_ambiguous(std::string_view before, std::string_view after) {
  const auto digits = [](std::string_view text) {
    return std::min(text.find_first_not_of("0123456789"), text.size());
  };
  const auto is_bare = [&](std::string_view text) {
    return !text.empty() && digits(text) == text.size();
  };
  if (digits(after) == 0 || digits(after) > 3) return false;
  return is_bare(after) || (is_bare(before) && before.size() <= 3);
}

std::vector<double> parse_rates(const Words& arguments) {
  std::vector<double> rates;
  for (const std::string& argument : arguments) {
    std::string_view before;
    for (const auto part : std::views::split(argument, ',')) {
      const std::string_view word(part.begin(), part.end());
      if (!before.empty() && comma_is_ambiguous(before, word)) {
        throw UsageError(
            fmt::format("--rate: '{}' is ambiguous, because a comma separates rates. Write 1500k "
                        "or 2.5M, and in a list 500/s for a rate below 1000",
                        argument));
      }
      if (!word.empty())
        rates.push_back(parse_within("--rate", count_quantity, std::string(word), 1, 1e9));
      before = word;
    }
  }
  if (rates.empty()) throw UsageError("--rate: it needs a rate, such as 100k");
  return rates;
}

void add_catalogue(CLI::App& app, const Catalogue& catalogue, StressCommand& command) {
  Words subjects = catalogue.subject_names();
  std::ranges::copy_if(subjects, std::back_inserter(command.subjects), [](const std::string& name) {
    return name == "tickloop" || !is_built_in(name);
  });
  subjects.emplace_back("all");
  add_choice(app, "--subject", command.subjects, subjects, "The queues to put the load through")
      ->delimiter(',');
  Words workloads = catalogue.workload_names();
  if (workloads.empty()) return;
  command.options.workload = workloads.front();
  workloads.emplace_back("none");
  add_choice(app, "--workload", command.options.workload, workloads, "What every task does");
}

CLI::App* add_stress(CLI::App& lab, const Catalogue& catalogue, StressCommand& command,
                     Outputs& outputs) {
  CLI::App& app = *lab.add_subcommand("stress", "Measure throughput and latency under load");
  StressOptions& options = command.options;
  add_choice(app, "--source", options.sources,
             Words{"threads", "timers", "files", "network", "cpu", "mix"},
             "Where tasks come from; several share the rate")
      ->delimiter(',');
  add_catalogue(app, catalogue, command);
  auto* rate = app.add_option_function<Words>(
                      "--rate", [&](const Words& words) { command.rates = parse_rates(words); },
                      "Tasks a second; a list runs each")
                   ->type_name("RATE")
                   ->default_str("100k");
  add_quantity(app, "--duration", time_quantity, options.duration_ns, 1e6, 86'400e9, "Of each run");
  auto* load =
      add_choice(app, "--load", options.load, Words{"constant", "poisson", "bursts", "flat-out"},
                 "When tasks are sent");
  app.add_flag_callback(
         "--flat-out", [&] { options.load = "flat-out"; },
         "Closed-loop: send as fast as the queue takes them")
      ->excludes(rate)
      ->excludes(load);
  add_quantity(app, "--burst", count_quantity, options.burst, 1, 1e6, "Tasks in each burst");
  add_quantity(app, "--producers", count_quantity, options.producers, 1, 256, "Producer threads");
  add_quantity(app, "--payload", size_quantity, options.payload_bytes, 0, 16 << 20,
               "Of each task's capture, or of each file or message");
  add_quantity(app, "--work", time_quantity, options.work_ns, 0, 1e9, "Computed for each task");
  add_quantity(app, "--stall", time_quantity, options.stall_ns, 0, 1e9,
               "Block the consumer this long each second, or once in a shorter run");
  add_quantity(app, "--capacity", count_quantity, options.capacity, 1, 1e8,
               "Tasks that may wait; more are rejected");
  add_choice(app, "--profile", options.profile, profiles, "tickloop's order");
  add_choice(app, "--wait", options.wait, ways_of_waiting, "How tickloop waits");
  app.add_option("--seed", options.seed, "Of the Poisson load and the network")
      ->check(CLI::NonNegativeNumber.description(""))
      ->capture_default_str();
  add_quantity(app, "--repeat", count_quantity, command.repeat, 1, 1000,
               "Repetitions, whose spread compare uses");
  app.add_flag("--pin", command.pin,
               "Keep the consumer on one CPU, and the producers on the others");
  auto* sweep =
      app.add_flag("--sweep", command.sweep, "Find the highest rate whose p99 meets --limit");
  add_quantity(app, "--limit", time_quantity, command.limit_ns, 1, 3600e9,
               "The typical p99 for --sweep")
      ->needs(sweep);
  add_outputs(app, outputs);
  app.add_option("--hdr", outputs.hdr, "Write HdrHistogram's percentile text")->type_name("FILE");
  add_examples(app, {"stress --rate 500k --duration 2s",
                     "stress --subject all --rate 10k,100k,1M --html stress.html",
                     "stress --source mix --rate 50k --load poisson --work 2us",
                     "stress --sweep --limit 250us --producers 2"});
  return &app;
}

CLI::App* add_starve(CLI::App& lab, StarveCommand& command, Outputs& outputs) {
  CLI::App& app = *lab.add_subcommand("starve", "Show starvation, its diagnosis and its remedy");
  Words names{"all"};
  for (const Scenario& scenario : scenarios()) names.emplace_back(scenario.name);
  add_choice(app, "scenario,--scenario", command.scenarios, names, "Which to run")
      ->delimiter(',')
      ->default_str("all");
  add_choice(app, "--profile", command.profile, profiles, "tickloop's order");
  add_quantity(app, "--intensity", time_quantity, command.intensity_ns, 1e6, 60e9,
               "How long the starving work lasts");
  app.add_flag("--sweep", command.sweep, "Also run an eighth, a quarter and half of --intensity");
  app.add_option("--trace", outputs.trace, "Write the starved run as Chrome trace JSON")
      ->type_name("FILE");
  add_outputs(app, outputs);
  add_examples(app, {"starve --html starve.html",
                     "starve microtasks --profile node --intensity 500ms --trace trace.json"});
  return &app;
}

int run(int argc, char** argv, const Catalogue& catalogue) {
  CLI::App lab("Stresses queues, and shows starvation.", program_invocation_short_name);
  StressCommand stress;
  StarveCommand starve;
  Outputs outputs;
  std::vector<std::filesystem::path> files;
  const CLI::App* stress_app = add_stress(lab, catalogue, stress, outputs);
  const CLI::App* starve_app = add_starve(lab, starve, outputs);
  CLI::App* report_app = lab.add_subcommand("report", "Show saved results and Monitor snapshots");
  report_app->add_option("files", files, "From --json, or from to_json(monitor.snapshot())")
      ->required()
      ->type_name("FILE");
  report_app->add_option("--html", outputs.html, "Write one page instead of tables")
      ->type_name("FILE");
  add_verbose(*report_app, outputs);
  CLI::App* compare_app = lab.add_subcommand(
      "compare", "Compare two results or two snapshots; exits with 1 on a regression");
  compare_app->add_option("files", files, "OLD and NEW")
      ->required()
      ->expected(2)
      ->type_name("FILE");
  bool once = false;
  CLI::App* top_app = lab.add_subcommand("top", "Show a running program's Monitor, live");
  top_app->add_option("file", files, "The program's MonitorOptions::publish")
      ->required()
      ->expected(1)
      ->type_name("FILE");
  top_app->add_flag("--once", once, "Show the present snapshot, and exit");
  std::int64_t trials = 20;
  std::int64_t first_seed = 1;
  CLI::App* accuracy_app =
      lab.add_subcommand("accuracy", "Count how often a Monitor names the right cause and line");
  add_quantity(*accuracy_app, "--trials", count_quantity, trials, 1, 10'000,
               "Of each cause, a quarter of a second each");
  add_quantity(*accuracy_app, "--seed", count_quantity, first_seed, 0, 1e15, "Of the first trial");
  add_examples(*lab.require_subcommand(0, 1),
               {"stress --rate 500k --duration 2s --repeat 5 --json new.json", "starve long-task",
                "report new.json snapshot.json --html report.html", "top live.json",
                "compare old.json new.json"});

  try {
    lab.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return lab.exit(error) == 0 ? 0 : 2;
  }
  static_cast<void>(
      std::signal(SIGPIPE, SIG_IGN));  // A closed pipe is then an error like any other.
  if (*report_app) return report_command(files, outputs);
  if (*compare_app) return compare_command(files[0], files[1]);
  const std::string command_line =
      fmt::format("{} {}", program_invocation_short_name, fmt::join(argv + 1, argv + argc, " "));
  catch_interrupt();
  if (*top_app) return top_command(files[0], once);
  if (*accuracy_app) return accuracy_command(trials, static_cast<std::uint64_t>(first_seed));
  if (*stress_app) return stress_command(catalogue, stress, outputs, command_line);
  if (*starve_app) return starve_command(starve, outputs, command_line);
  fmt::print(stderr, "{}", lab.help());
  return 2;
}

}  // namespace

int main(int argc, char** argv, const Additions& additions) {
  try {
    return run(argc, argv, Catalogue(additions));
  } catch (const std::exception& error) {
    show_error(error.what());
    return 2;
  }
}

}  // namespace tickloop::lab
