// Compares two snapshots of a program's Monitor. Each is one sample with no spread, so a change
// counts only past a fixed factor, and only above what a machine's own hiccups reach.
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "lab/results/compare.hpp"
#include "lab/results/text.hpp"

namespace tickloop::lab {
namespace {

using SiteTime = SavedSnapshot::Site;

constexpr std::int64_t least_site_ns = 5'000'000;

struct Changes {
  /// Values below `least` count as `least`.
  void add(const std::string& name, double old, double fresh, double factor, double least) {
    const double ratio = std::max(fresh, least) / std::max(old, least);
    worse = worse || ratio > factor;
    table.push_back({name, show_time(old), show_time(fresh),
                     old > 0 ? fmt::format("{:+.0f}%", (fresh / old - 1) * 100) : "-",
                     ratio > factor       ? "worse"
                     : 1 / ratio > factor ? "better"
                                          : "inconclusive"});
  }

  Table table;
  bool worse = false;
};

struct Lag {
  Histogram histogram;
  /// Of what has run, and of what is still waiting.
  double worst_ns;
};

std::map<std::string, Lag> lags_of(const SavedSnapshot& snapshot) {
  std::map<std::string, Lag> lags;
  const auto add = [&](const std::string& name, const Histogram& lag, std::int64_t oldest_ns) {
    if (lag.count() != 0 || oldest_ns != 0)
      lags[name] = {lag, static_cast<double>(std::max(lag.max(), oldest_ns))};
  };
  for (const auto& [name, queue] : snapshot.sources) add(name, queue.lag_ns, queue.oldest_ns);
  for (const auto& [name, lane] : snapshot.lanes)
    add("pool: " + name, lane.waiting_ns, lane.oldest_ns);
  return lags;
}

Changes compare_lags(const SavedSnapshot& before, const SavedSnapshot& after) {
  Changes changes{{{"lag by source", "old", "new", "change", "verdict"}}};
  const auto old_lags = lags_of(before);
  const auto new_lags = lags_of(after);
  for (const auto& [name, old] : old_lags) {
    if (!new_lags.contains(name)) {
      changes.table.push_back({name + " worst", show_time(old.worst_ns), "-", "-", "gone"});
      continue;
    }
    const Lag& fresh = new_lags.at(name);
    for (const auto& [percent, least_ns] : {std::pair{50.0, 100e3}, {99.0, 2e6}}) {
      const auto old_value = supported_percentile(old.histogram, percent);
      const auto new_value = supported_percentile(fresh.histogram, percent);
      if (old_value && new_value)
        changes.add(fmt::format("{} p{}", name, percent), static_cast<double>(*old_value),
                    static_cast<double>(*new_value), 2, least_ns);
    }
    changes.add(name + " worst", old.worst_ns, fresh.worst_ns, 2, 25e6);
  }
  for (const auto& [name, fresh] : new_lags) {
    if (!old_lags.contains(name))
      changes.table.push_back({name + " worst", "-", show_time(fresh.worst_ns), "-", "new"});
  }
  return changes;
}

double time_per_call(const SiteTime& site) {
  return static_cast<double>(site.time_ns) /
         static_cast<double>(std::max<std::uint64_t>(site.calls, 1));
}

using ByLine = std::map<long, const SiteTime*>;

/// Removes the site whose calls are longest, among those that took a noticeable time.
const SiteTime* take_slowest(ByLine& sites) {
  const auto slowest = std::ranges::max_element(sites, {}, [](const auto& entry) {
    return std::pair(entry.second->time_ns >= least_site_ns, time_per_call(*entry.second));
  });
  return sites.extract(slowest).mapped();
}

/// An edit moves lines. So the sites of one file and label are paired in the order of their lines
/// if there are as many as before. Otherwise the slowest are paired, and the rest by line.
std::vector<std::pair<const SiteTime*, const SiteTime*>> pair_sites(const SavedSnapshot& before,
                                                                    const SavedSnapshot& after) {
  std::map<std::pair<std::string, std::string>, std::array<ByLine, 2>> groups;
  for (const std::size_t side : {0U, 1U}) {
    for (const SiteTime& site : (side == 0 ? before : after).sites) {
      const std::size_t colon = std::min(site.site.rfind(':'), site.site.size());
      const long line =
          std::strtol(site.site.c_str() + std::min(colon + 1, site.site.size()), nullptr, 10);
      groups[{site.site.substr(0, colon), site.label}].at(side)[line] = &site;
    }
  }
  std::vector<std::pair<const SiteTime*, const SiteTime*>> pairs;
  for (auto& [key, sides] : groups) {
    auto& [old, fresh] = sides;
    const bool in_order = old.size() == fresh.size();
    if (!in_order && !old.empty() && !fresh.empty())
      pairs.emplace_back(take_slowest(old), take_slowest(fresh));
    for (const auto& [line, site] : old) {
      const auto match = in_order ? fresh.begin() : fresh.find(line);
      pairs.emplace_back(site, match == fresh.end() ? nullptr : match->second);
      if (match != fresh.end()) fresh.erase(match);
    }
    for (const auto& [line, site] : fresh) pairs.emplace_back(nullptr, site);
  }
  return pairs;
}

Changes compare_sites(const SavedSnapshot& before, const SavedSnapshot& after) {
  const auto share = [](const SiteTime* site, const SavedSnapshot& snapshot) {
    return site == nullptr || site->time_ns < least_site_ns
               ? 0
               : static_cast<double>(site->time_ns) /
                     static_cast<double>(std::max<std::int64_t>(snapshot.busy_ns, 1));
  };
  const auto weight = [&](const auto& pair) {
    return std::max(share(pair.first, before), share(pair.second, after));
  };
  auto pairs = pair_sites(before, after);
  std::erase_if(pairs, [&](const auto& pair) { return weight(pair) < 0.01; });
  std::ranges::sort(pairs, std::greater<>(), weight);

  Changes changes{{{"time a call, by site", "old", "new", "change", "verdict"}}};
  for (const auto& [old, fresh] : pairs) {
    if (fresh == nullptr) {
      changes.table.push_back({old->name(), show_time(time_per_call(*old)), "-", "-", "gone"});
    } else if (old == nullptr) {
      changes.table.push_back({fresh->name(), "-", show_time(time_per_call(*fresh)), "-", "new"});
    } else {
      changes.add(fresh->name(), time_per_call(*old), time_per_call(*fresh), 1.5, 1);
    }
  }
  return changes;
}

}  // namespace

Comparison compare_snapshots(const SavedSnapshot& before, const SavedSnapshot& after) {
  const Changes lags = compare_lags(before, after);
  const Changes sites = compare_sites(before, after);
  Comparison result{
      fmt::format("old: {}\nnew: {}\n\n{}", describe(before), describe(after), to_text(lags.table)),
      lags.worse || sites.worse};
  if (sites.table.size() > 1) result.text += '\n' + to_text(sites.table);
  const auto new_lags = lags_of(after);
  if (std::ranges::none_of(lags_of(before),
                           [&](const auto& entry) { return new_lags.contains(entry.first); }))
    result.fail("No source ran callbacks in both snapshots, so nothing was compared.");
  return result;
}

}  // namespace tickloop::lab
