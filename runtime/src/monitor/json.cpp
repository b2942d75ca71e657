#include "monitor/json.hpp"

#include <algorithm>
#include <bit>
#include <map>

namespace tickloop {
namespace detail {
namespace {

/// The length of the UTF-8 sequence of two to four bytes that `text` starts with, or 0.
std::size_t sequence_length(std::string_view text) {
  const auto byte = [&](std::size_t index) { return static_cast<unsigned char>(text[index]); };
  const auto length = static_cast<std::size_t>(std::countl_one(byte(0)));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  char32_t code = byte(0) & (0x7FU >> length);
  for (std::size_t index = 1; index < length; ++index) {
    if (byte(index) >> 6 != 2) return 0;
    code = code << 6 | (byte(index) & 0x3FU);
  }
  constexpr std::array<char32_t, 5> least{0, 0, 0x80, 0x800, 0x10000};
  return code >= least[length] && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF) ? length : 0;
}

/// The name and the JSON text of each member of an object.
using JsonMembers = std::vector<std::pair<std::string_view, std::string>>;

std::string json_object(const JsonMembers& members) {
  std::string text;
  for (const auto& [name, json] : members)
    text += (text.empty() ? "" : ",") + json_string(name) + ":" + json;
  return "{" + text + "}";
}

std::string json_array(const auto& range, const auto& to_json) {
  std::string text;
  for (const auto& each : range) text += (text.empty() ? "" : ",") + to_json(each);
  return "[" + text + "]";
}

std::string histogram_json(const Histogram& histogram) {
  return json_array(histogram.buckets(), [](const Histogram::Bucket& bucket) {
    return "[" + std::to_string(bucket.value) + "," + std::to_string(bucket.count) + "]";
  });
}

std::string report_json(const Report& report) {
  return json_object({{"cause", json_string(to_string(report.cause))},
                      {"text", json_string(to_string(report))},
                      {"at_ns", std::to_string(report.at.count())}});
}

std::string chain_json(const AwaitChain& chain) {
  return json_object({{"owner", json_string(chain.owner)},
                      {"steps", json_string(to_string(chain.steps))},
                      {"count", std::to_string(chain.count)},
                      {"age_ns", std::to_string(chain.age.count())}});
}

std::string site_json(const NamedSite& each) {
  return json_object({{"site", json_string(each.site)},
                      {"label", json_string(each.label)},
                      {"time_ns", std::to_string(each.time.count())},
                      {"calls", std::to_string(each.calls)}});
}

}  // namespace

std::string valid_utf8(std::string_view text) {
  std::string valid;
  while (!text.empty()) {
    const std::size_t length =
        static_cast<unsigned char>(text[0]) < 0x80 ? 1 : sequence_length(text);
    valid += length == 0 ? "\ufffd" : text.substr(0, length);
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return valid;
}

std::string json_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : valid_utf8(text)) {
    if (const auto byte = static_cast<unsigned char>(letter);
        byte < 0x20 || byte == '"' || byte == '\\') {
      constexpr std::string_view digits = "0123456789abcdef";
      quoted += {'\\', 'u', '0', '0', digits[byte / 16], digits[byte % 16]};
    } else {
      quoted += letter;
    }
  }
  return quoted + '"';
}

std::vector<NamedSite> named_sites(const Snapshot& snapshot) {
  constexpr std::size_t most = 100;
  std::vector<NamedSite> sites;
  std::map<std::pair<std::string, std::string>, std::size_t> places;
  for (const SiteStats& each : snapshot.sites) {
    const auto [found, is_new] = places.try_emplace(
        {valid_utf8(to_string(each.place.site)), valid_utf8(each.place.label)}, sites.size());
    if (is_new) sites.push_back({found->first.first, found->first.second});
    sites[found->second].time += each.time;
    sites[found->second].calls += each.calls;
  }
  std::ranges::sort(sites, std::greater<>(), &NamedSite::time);
  sites.resize(std::min(sites.size(), most));
  return sites;
}

}  // namespace detail

std::string to_json(const Snapshot& snapshot) {
  using namespace detail;
  JsonMembers sources;
  for (std::size_t index = 0; index < source_count; ++index) {
    const SourceStats& stats = snapshot.sources[index];
    if (stats.run_time.count() == 0 && stats.depth == 0) continue;
    sources.emplace_back(to_string(static_cast<Source>(index)),
                         json_object({{"lag_ns", histogram_json(stats.lag)},
                                      {"run_time_ns", histogram_json(stats.run_time)},
                                      {"depth_samples", histogram_json(stats.depth_samples)},
                                      {"depth", std::to_string(stats.depth)},
                                      {"oldest_ns", std::to_string(stats.oldest.count())}}));
  }
  JsonMembers lanes;
  for (std::size_t index = 0; index < pool_lane_count; ++index) {
    const LaneStats& stats = snapshot.lanes[index];
    lanes.emplace_back(to_string(static_cast<PoolLane>(index)),
                       json_object({{"waiting_ns", histogram_json(stats.waiting)},
                                    {"service_ns", histogram_json(stats.service)},
                                    {"oldest_ns", std::to_string(stats.oldest.count())}}));
  }
  const auto busy = static_cast<std::int64_t>(snapshot.utilisation *
                                              static_cast<double>(snapshot.elapsed.count()));
  return json_object({{"format", json_string("tickloop-snapshot")},
                      {"version", "1"},
                      {"elapsed_ns", std::to_string(snapshot.elapsed.count())},
                      {"busy_ns", std::to_string(busy)},
                      {"sources", json_object(sources)},
                      {"lanes", json_object(lanes)},
                      {"checkpoint_time_ns", histogram_json(snapshot.checkpoint_time)},
                      {"checkpoint_jobs", histogram_json(snapshot.checkpoint_jobs)},
                      {"frames", std::to_string(snapshot.frames.rendered)},
                      {"late_frames", std::to_string(snapshot.frames.late)},
                      {"dropped_frames", std::to_string(snapshot.frames.dropped)},
                      {"reports", json_array(snapshot.reports, report_json)},
                      {"worst_reports", json_array(snapshot.worst_reports, report_json)},
                      {"sites", json_array(named_sites(snapshot), site_json)},
                      {"oldest_chains", json_array(snapshot.oldest_chains, chain_json)},
                      {"chain_count", std::to_string(snapshot.chain_count)}});
}

}  // namespace tickloop
