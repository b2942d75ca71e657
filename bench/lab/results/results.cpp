#include "lab/results/results.hpp"

#include <fmt/format.h>
#include <oneapi/tbb/version.h>
#include <sched.h>
#include <sys/utsname.h>

#include <algorithm>
#include <fstream>

namespace tickloop::lab {

Machine Machine::this_one() {
  utsname system{};
  uname(&system);
  cpu_set_t cpus{};
  sched_getaffinity(0, sizeof cpus, &cpus);
  Machine machine{system.machine, CPU_COUNT(&cpus), system.release, LAB_COMPILER,
                  TBB_runtime_version()};
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("model name")) machine.cpu = line.substr(line.find(':') + 2);
  }
  return machine;
}

std::string Machine::describe() const {
  return fmt::format("{}, {} core{}, Linux {}, {}, oneTBB {}", cpu, cores, cores == 1 ? "" : "s",
                     kernel, compiler, tbb_version);
}

std::string StressOptions::describe_load() const {
  std::string text = fmt::format("{} load from {}", closed_loop() ? "closed-loop (flat-out)" : load,
                                 fmt::join(sources, ", "));
  if (std::ranges::count(sources, "threads") != 0)
    text += fmt::format(", {} producer{}", producers, producers == 1 ? "" : "s");
  return workload.empty() ? text : text + ", workload " + workload;
}

std::string StressOptions::describe() const {
  std::string text = describe_load();
  if (payload_bytes != 0) text += fmt::format(", {} B payload", payload_bytes);
  if (capacity != StressOptions().capacity) text += fmt::format(", a capacity of {}", capacity);
  if (work_ns != 0) text += ", " + show_time(static_cast<double>(work_ns)) + " of work";
  if (stall_ns != 0)
    text += ", a stall of " + show_time(static_cast<double>(stall_ns)) +
            (duration_ns < 1'000'000'000 ? " once" : " each second");
  if (profile != StressOptions().profile) text += ", " + profile + " profile";
  if (wait != StressOptions().wait) text += ", " + wait + " wait";
  return text + ", for " + show_time(static_cast<double>(duration_ns));
}

bool is_built_in(const std::string& subject) {
  constexpr std::array names{"tickloop", "libuv", "asio", "mutex", "tbb", "moodycamel"};
  return std::ranges::count(names, subject) != 0;
}

double StarveVariant::worst_lag_ns() const {
  std::int64_t worst = 0;
  for (const auto& [probe, series] : probes) worst = std::max(worst, series.lag_ns.max());
  return static_cast<double>(worst);
}

std::string SavedSnapshot::Site::name() const {
  std::string text = label.empty() ? site : fmt::format("{} ({})", site, label);
  std::ranges::replace(text, '\n', ' ');
  return text;
}

bool Results::failed() const {
  // A sweep that was cut short has not shown that there is no rate.
  return !std::ranges::all_of(stress, &StressRun::sound) ||
         (!interrupted && std::ranges::count(sweeps, 0.0, &Sweep::highest_rate_per_s) != 0);
}

std::vector<Group> group_repetitions(const std::vector<StressRun>& runs) {
  std::vector<Group> groups;
  std::multimap<std::pair<std::string, double>, std::size_t> by_rate;
  for (const StressRun& run : runs) {
    const auto key =
        std::pair(run.options.subject + run.options.describe(), run.options.rate_per_s);
    const auto [first, last] = by_rate.equal_range(key);
    const auto found = std::find_if(first, last, [&](const auto& entry) {
      return groups[entry.second].total.options == run.options;
    });
    if (found == last) {
      by_rate.emplace(key, groups.size());
      groups.push_back({{&run}, run});
      continue;
    }
    Group& group = groups[found->second];
    group.runs.push_back(&run);
    StressRun& total = group.total;
    for (const auto count : {&StressRun::offered, &StressRun::completed, &StressRun::rejected,
                             &StressRun::still_queued, &StressRun::misordered}) {
      total.*count += run.*count;
    }
    for (const auto mean : {&StressRun::offered_per_s, &StressRun::achieved_per_s,
                            &StressRun::cpu_ns_per_task, &StressRun::working_share}) {
      total.*mean += (run.*mean - total.*mean) / static_cast<double>(group.runs.size());
    }
    for (const auto samples :
         {&StressRun::latency_ns, &StressRun::uncorrected_ns, &StressRun::generator_lag_ns})
      (total.*samples).merge(run.*samples);
    const double offset_ms = static_cast<double>(run.options.duration_ns) / 1e6 *
                             static_cast<double>(group.runs.size() - 1);
    for (const Window& window : run.windows) total.windows.emplace_back(window).at_ms += offset_ms;
    total.slices.insert(total.slices.end(), run.slices.begin(), run.slices.end());
    for (const auto& [name, interval] : run.intervals_ns) {
      auto& widest = total.intervals_ns.try_emplace(name, interval).first->second;
      widest = {std::min(widest[0], interval[0]), std::max(widest[1], interval[1])};
    }
  }
  return groups;
}

std::optional<std::int64_t> supported_percentile(const tl::Histogram& histogram, double percent) {
  if (static_cast<double>(histogram.count()) * (100 - percent) / 100 < 10 - 1e-6)
    return std::nullopt;
  return histogram.percentile(percent);
}

std::string show_percentile(const tl::Histogram& histogram, double percent) {
  const auto value = supported_percentile(histogram, percent);
  return value ? show_time(static_cast<double>(*value)) : "-";
}

std::string show_max(const tl::Histogram& histogram) {
  return histogram.count() == 0 ? "-" : show_time(static_cast<double>(histogram.max()));
}

}  // namespace tickloop::lab
