#include "lab/top.hpp"

#include <fmt/format.h>
#include <unistd.h>
#include <algorithm>
#include <thread>

#include "lab/output.hpp"
#include "lab/results/result_file.hpp"
#include "lab/results/text.hpp"
#include "lab/session.hpp"

namespace tickloop::lab {
namespace {

using namespace std::chrono_literals;

SavedSnapshot load_snapshot(const std::filesystem::path& file) {
  Results results = load_results(file);
  if (!results.snapshot)
    throw UsageError(file.string() + ": it holds the lab's results, and not a Monitor's snapshot");
  return std::move(*results.snapshot);
}

/// Says so if the program has ceased to publish.
std::string age_note(const std::filesystem::path& file) {
  std::error_code missing;
  const auto age = std::filesystem::file_time_type::clock::now() - last_write_time(file, missing);
  if (missing) return "The file is gone.\n";
  return age < 3s ? ""
                  : fmt::format(
                        "The file has not changed for {} s, so its program has probably ended.\n",
                        age / 1s);
}

}  // namespace

SavedSnapshot interval_between(const SavedSnapshot& earlier, SavedSnapshot now) {
  if (now.elapsed_ns <= earlier.elapsed_ns) return now;
  now.elapsed_ns -= earlier.elapsed_ns;
  now.busy_ns = std::clamp<std::int64_t>(now.busy_ns - earlier.busy_ns, 0, now.elapsed_ns);
  for (const auto count :
       {&SavedSnapshot::frames, &SavedSnapshot::late_frames, &SavedSnapshot::dropped_frames})
    now.*count -= std::min(now.*count, earlier.*count);
  for (auto& [name, queue] : now.sources) {
    if (!earlier.sources.contains(name)) continue;
    queue.lag_ns = queue.lag_ns.since(earlier.sources.at(name).lag_ns);
    queue.run_time_ns = queue.run_time_ns.since(earlier.sources.at(name).run_time_ns);
  }
  for (auto& [name, lane] : now.lanes) {
    if (!earlier.lanes.contains(name)) continue;
    lane.waiting_ns = lane.waiting_ns.since(earlier.lanes.at(name).waiting_ns);
    lane.service_ns = lane.service_ns.since(earlier.lanes.at(name).service_ns);
  }
  for (SavedSnapshot::Site& site : now.sites) {
    const auto before = std::ranges::find_if(earlier.sites, [&](const auto& each) {
      return each.site == site.site && each.label == site.label;
    });
    if (before == earlier.sites.end()) continue;
    site.time_ns -= before->time_ns;
    site.calls -= std::min(site.calls, before->calls);
  }
  std::erase_if(now.sites, [](const auto& site) { return site.time_ns <= 0; });
  std::ranges::sort(now.sites, std::greater<>(), &SavedSnapshot::Site::time_ns);
  std::erase_if(now.reports,
                [&](const auto& report) { return report.at_ns <= earlier.elapsed_ns; });
  return now;
}

int top_command(const std::filesystem::path& file, bool once) {
  const std::string new_page = isatty(STDOUT_FILENO) != 0 && !once ? "\033[H\033[2J" : "";
  SavedSnapshot last = load_snapshot(file);
  SavedSnapshot shown = last;
  for (std::string page; !interrupted(); std::this_thread::sleep_for(100ms)) {
    constexpr std::ptrdiff_t most_reports = 5;
    shown.reports.erase(shown.reports.begin(),
                        shown.reports.end() - std::min(most_reports, std::ssize(shown.reports)));
    const std::string next = printable(fmt::format(
        "{}, {} after its Monitor was made\n{}{}\n", file.string(),
        show_time(static_cast<double>(last.elapsed_ns)), age_note(file), to_text(shown)));
    if (std::exchange(page, next) != next && !Output().finish(new_page + page)) return 2;
    if (once) break;
    if (!exists(file)) continue;
    if (SavedSnapshot now = load_snapshot(file); now.elapsed_ns != last.elapsed_ns) {
      shown = interval_between(last, now);
      last = std::move(now);
    }
  }
  return 0;
}

}  // namespace tickloop::lab
