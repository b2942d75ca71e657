#include "lab/results/result_file.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <tickloop/tickloop.hpp>

using Json = nlohmann::json;

/// A histogram is a list of pairs of a value and a count.
template <>
struct nlohmann::adl_serializer<tickloop::Histogram> {
  static void to_json(Json& json, const tickloop::Histogram& histogram) {
    json = Json::array();
    for (const auto& [value, count] : histogram.buckets()) json.push_back({value, count});
  }

  static void from_json(const Json& json, tickloop::Histogram& histogram) {
    constexpr std::int64_t most = std::int64_t{1} << 48;
    for (const auto& [value, count] :
         json.get<std::vector<std::pair<std::int64_t, std::int64_t>>>()) {
      if (value < 0 || count < 0 || count > most || histogram.count() > most)
        throw std::range_error("a histogram's numbers are out of range");
      histogram.record(value, static_cast<std::uint64_t>(count));
    }
  }
};

namespace lab {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Machine, cpu, cores, kernel, compiler, tbb_version)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StressOptions, subject, sources, load, rate_per_s, duration_ns,
                                   producers, burst, payload_bytes, work_ns, stall_ns, capacity,
                                   profile, wait, seed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StressRun, options, elapsed_ns, offered, completed, rejected,
                                   still_queued, misordered, offered_per_s, achieved_per_s,
                                   cpu_ns_per_task, threads, latency_ns, uncorrected_ns,
                                   generator_lag_ns)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Sweep, subject, p99_limit_ns, highest_rate_per_s)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LagSeries, lag_ns, timeline_ms)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StarveVariant, name, probes, diagnosis)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StarveRun, scenario, description, remedy, profile, intensity_ns,
                                   variants)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Results, machine, command, interrupted, stress, sweeps, starve)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SavedSnapshot::Queue, lag_ns, run_time_ns, depth, oldest_ns)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SavedSnapshot::Lane, waiting_ns, service_ns)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SavedSnapshot::Report, text)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SavedSnapshot, elapsed_ns, busy_ns, frames, late_frames,
                                   dropped_frames, sources, lanes, reports)

namespace {

constexpr int format_version = 1;

std::string read_text(const std::filesystem::path& path) {
  tl::Loop loop;
  tl::Io io(loop);
  try {
    return loop.run_until(io.read_file(path, {.max_bytes = std::size_t{64} << 20}));
  } catch (const std::system_error& error) {
    const bool too_large = error.code() == std::errc::file_too_large;
    throw UsageError(fmt::format("{}: {}", path.string(),
                                 too_large ? "larger than 64 MiB" : error.code().message()));
  }
}

Json parse_json(const std::string& text) {
  constexpr int deepest = 16;
  return Json::parse(text, [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
    if (depth > deepest) throw std::range_error("it is nested too deeply");
    return true;
  });
}

/// So that a script need not work them out from the histogram.
Json summary_of(const tl::Histogram& histogram) {
  Json summary{{"max", histogram.max()}};
  for (const double percent : shown_percentiles) {
    const auto value = supported_percentile(histogram, percent);
    summary[fmt::format("p{}", percent)] = value ? Json(*value) : Json();
  }
  return summary;
}

}  // namespace

std::string to_json_text(const Results& results) {
  Json json = results;
  json["format"] = "tickloop-lab";
  json["version"] = format_version;
  for (std::size_t index = 0; index < results.stress.size(); ++index) {
    json["stress"][index]["latency_percentiles_ns"] = summary_of(results.stress[index].latency_ns);
  }
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

Results load_results(const std::filesystem::path& path) {
  const std::string text = read_text(path);
  try {
    const Json json = parse_json(text);
    const std::string format = json.is_object() ? json.value("format", "") : "";
    if (format != "tickloop-lab" && format != "tickloop-snapshot")
      throw std::range_error("it has no \"format\" of tickloop's");
    if (json.at("version") != format_version) {
      throw std::range_error(fmt::format("it has version {}, and this lab reads version {}",
                                         json.at("version").dump(), format_version));
    }
    if (format == "tickloop-lab") return json.get<Results>();
    return {.command = path.filename(), .snapshot = json.get<SavedSnapshot>()};
  } catch (const Json::parse_error& error) {
    const char* fault =
        error.byte > text.size() ? "it is empty or truncated" : "it is not JSON in UTF-8";
    throw UsageError(
        fmt::format("{}: not a result file: {} (at byte {})", path.string(), fault, error.byte));
  } catch (const std::exception& error) {
    throw UsageError(fmt::format("{}: not a result file: {}", path.string(), error.what()));
  }
}

}  // namespace lab
