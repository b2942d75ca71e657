// The difference of two snapshots.
#include <algorithm>
#include <map>
#include <stdexcept>
#include <tuple>

#include "monitor/ledger.hpp"
#include "monitor/reporter.hpp"

namespace tickloop {
namespace {

Duration busy_time(const Snapshot& snapshot) {
  return std::chrono::duration_cast<Duration>(snapshot.elapsed * snapshot.utilisation);
}

std::vector<SiteStats> sites_since(std::vector<SiteStats> sites,
                                   const std::vector<SiteStats>& earlier) {
  const auto key = [](const Place& place) {
    return std::tuple(detail::key_of(place.site), place.source, std::string_view(place.label));
  };
  std::map<decltype(key({})), const SiteStats*> before;
  for (const SiteStats& each : earlier) before[key(each.place)] = &each;
  for (SiteStats& each : sites) {
    const auto found = before.find(key(each.place));
    if (found == before.end()) continue;
    each.time -= std::min(each.time, found->second->time);
    each.calls -= std::min(each.calls, found->second->calls);
  }
  std::erase_if(sites, [](const SiteStats& each) {
    return each.calls == 0 && each.time == Duration::zero();
  });
  std::ranges::sort(sites, std::greater<>(), &SiteStats::time);
  return sites;
}

}  // namespace

Snapshot Snapshot::since(const Snapshot& earlier) const {
  if (earlier.elapsed > elapsed)
    throw std::invalid_argument(
        "tickloop: since() was given a snapshot that is later, not earlier");
  Snapshot rest = *this;
  rest.elapsed -= earlier.elapsed;
  const auto busy = static_cast<double>((busy_time(*this) - busy_time(earlier)).count());
  rest.utilisation =
      std::clamp(busy / std::max(static_cast<double>(rest.elapsed.count()), 1.0), 0.0, 1.0);
  for (std::size_t index = 0; index < source_count; ++index) {
    for (const auto figure :
         {&SourceStats::lag, &SourceStats::run_time, &SourceStats::depth_samples})
      rest.sources[index].*figure = (sources[index].*figure).since(earlier.sources[index].*figure);
  }
  for (std::size_t index = 0; index < pool_lane_count; ++index) {
    for (const auto figure : {&LaneStats::waiting, &LaneStats::service})
      rest.lanes[index].*figure = (lanes[index].*figure).since(earlier.lanes[index].*figure);
  }
  rest.checkpoint_time = checkpoint_time.since(earlier.checkpoint_time);
  rest.checkpoint_jobs = checkpoint_jobs.since(earlier.checkpoint_jobs);
  for (const auto count : {&FrameCounts::rendered, &FrameCounts::late, &FrameCounts::dropped})
    rest.frames.*count -= std::min(frames.*count, earlier.frames.*count);
  rest.reports_held_back -= std::min(reports_held_back, earlier.reports_held_back);
  rest.sites = sites_since(sites, earlier.sites);

  const std::uint64_t last = earlier.reports.empty() ? 0 : earlier.reports.back().number;
  const auto is_old = [last](const Report& report) { return report.number <= last; };
  std::erase_if(rest.reports, is_old);
  std::erase_if(rest.worst_reports, is_old);
  for (const Report& report : rest.reports) detail::keep_if_among_worst(rest.worst_reports, report);
  return rest;
}

}  // namespace tickloop
