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

std::string json_array(const auto& range, const auto& to_json) {
  std::string text;
  for (const auto& each : range) text += (text.empty() ? "" : ",") + to_json(each);
  return "[" + text + "]";
}

class JsonObject {
 public:
  JsonObject& raw(std::string_view name, const std::string& json) {
    text_ += (text_.empty() ? "" : ",") + json_string(name) + ":" + json;
    return *this;
  }
  JsonObject& text(std::string_view name, std::string_view value) {
    return raw(name, json_string(value));
  }
  JsonObject& histogram(std::string_view name, const Histogram& value) {
    return raw(name, json_array(value.buckets(), [](const auto& bucket) {
                 const auto& [value, count] = bucket;
                 return "[" + std::to_string(value) + "," + std::to_string(count) + "]";
               }));
  }
  template <std::integral T>
  JsonObject& number(std::string_view name, T value) {
    return raw(name, std::to_string(value));
  }
  std::string done() const { return "{" + text_ + "}"; }

 private:
  std::string text_;
};

std::string report_json(const Report& report) {
  return JsonObject()
      .text("cause", to_string(report.cause))
      .text("text", to_string(report))
      .number("at_ns", report.at.count())
      .done();
}

std::string chain_json(const AwaitChain& chain) {
  return JsonObject()
      .text("owner", chain.owner)
      .text("steps", to_string(chain.steps))
      .number("count", chain.count)
      .number("age_ns", chain.age.count())
      .done();
}

std::string site_json(const NamedSite& each) {
  return JsonObject()
      .text("site", each.site)
      .text("label", each.label)
      .number("time_ns", each.time.count())
      .number("calls", each.calls)
      .done();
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
  using detail::JsonObject;
  JsonObject sources;
  for (std::size_t index = 0; index < source_count; ++index) {
    const SourceStats& stats = snapshot.sources[index];
    if (stats.run_time.count() == 0 && stats.depth == 0) continue;
    sources.raw(to_string(static_cast<Source>(index)),
                JsonObject()
                    .histogram("lag_ns", stats.lag)
                    .histogram("run_time_ns", stats.run_time)
                    .histogram("depth_samples", stats.depth_samples)
                    .number("depth", stats.depth)
                    .number("oldest_ns", stats.oldest.count())
                    .done());
  }
  JsonObject lanes;
  for (std::size_t index = 0; index < pool_lane_count; ++index) {
    const LaneStats& stats = snapshot.lanes[index];
    JsonObject lane;
    lane.histogram("waiting_ns", stats.waiting)
        .histogram("service_ns", stats.service)
        .number("oldest_ns", stats.oldest.count());
    lanes.raw(to_string(static_cast<PoolLane>(index)), lane.done());
  }
  const auto busy = static_cast<std::int64_t>(snapshot.utilisation *
                                              static_cast<double>(snapshot.elapsed.count()));
  return JsonObject()
      .text("format", "tickloop-snapshot")
      .number("version", 1)
      .number("elapsed_ns", snapshot.elapsed.count())
      .number("busy_ns", busy)
      .raw("sources", sources.done())
      .raw("lanes", lanes.done())
      .histogram("checkpoint_time_ns", snapshot.checkpoint_time)
      .histogram("checkpoint_jobs", snapshot.checkpoint_jobs)
      .number("frames", snapshot.frames.rendered)
      .number("late_frames", snapshot.frames.late)
      .number("dropped_frames", snapshot.frames.dropped)
      .raw("reports", detail::json_array(snapshot.reports, detail::report_json))
      .raw("worst_reports", detail::json_array(snapshot.worst_reports, detail::report_json))
      .raw("sites", detail::json_array(detail::named_sites(snapshot), detail::site_json))
      .raw("oldest_chains", detail::json_array(snapshot.oldest_chains, detail::chain_json))
      .number("chain_count", snapshot.chain_count)
      .done();
}

}  // namespace tickloop
