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

namespace tickloop::lab {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Machine, cpu, cores, kernel, compiler, tbb_version)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StressOptions, subject, sources, load, rate_per_s, duration_ns,
                                   producers, burst, payload_bytes, work_ns, stall_ns, capacity,
                                   profile, wait, seed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StressRun, options, elapsed_ns, offered, completed, rejected,
                                   still_queued, misordered, offered_per_s, achieved_per_s,
                                   cpu_ns_per_task, threads, latency_ns, uncorrected_ns,
                                   generator_lag_ns)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Window, at_ms, tasks, p50_ns, p99_ns, max_ns,
                                                raw_p99_ns)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Slice, achieved_per_s, p50_ns, p99_ns)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Sweep, subject, p99_limit_ns, highest_rate_per_s)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LagSeries, lag_ns, timeline_ms)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StarveVariant, name, probes, diagnosis)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StarveRun, scenario, description, remedy, profile, intensity_ns,
                                   variants)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SavedSnapshot::Queue, lag_ns, run_time_ns, depth, oldest_ns)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(SavedSnapshot::Lane, waiting_ns, service_ns,
                                                oldest_ns)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SavedSnapshot::Site, site, label, time_ns, calls)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(SavedSnapshot::Report, text, at_ns)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SavedSnapshot::Chain, owner, steps, count, age_ns)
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

// What later releases added to version 1 is left out where it is empty, and may be missing.

StressRun run_from(const Json& json) {
  auto run = json.get<StressRun>();
  run.options.workload = json.at("options").value("workload", "");
  run.working_share = json.value("working_share", 0.0);
  run.windows = json.value("windows", run.windows);
  run.slices = json.value("slices", run.slices);
  run.intervals_ns = json.value("intervals_ns", run.intervals_ns);
  return run;
}

Sweep sweep_from(const Json& json) {
  auto sweep = json.get<Sweep>();
  sweep.range_per_s = json.value("range_per_s", sweep.range_per_s);
  sweep.caveat = json.value("caveat", sweep.caveat);
  return sweep;
}

/// Parses a file, but takes each run out of the tree as soon as it is complete. So the tree stays
/// small, and a file that is not ours is refused before it has cost much.
class FileParser {
 public:
  Json parse(const std::string& text) {
    return Json::parse(
        text, [this](int depth, Event event, Json& value) { return keep(depth, event, value); });
  }

  Results results;
  /// The first run that could not be read. The file's format or version may explain it.
  std::exception_ptr failure;

 private:
  using Event = Json::parse_event_t;

  bool keep(int depth, Event event, const Json& value) {
    constexpr int deepest = 16;
    constexpr std::size_t most_values = 1'000'000;
    constexpr std::size_t most_objects = 5000;
    if (depth > deepest) throw std::range_error("it is nested too deeply");
    if (depth == 0 && event == Event::array_start)
      throw std::range_error("it has no \"format\" of tickloop's");
    objects_ += event == Event::object_start ? 1 : 0;
    if (++values_ > most_values || objects_ > most_objects) {
      if (failure) std::rethrow_exception(failure);
      throw std::range_error("it has a part that is far larger than any of ours");
    }
    if (depth == 1 && event == Event::key) {
      section_ = value.get<std::string>();
      before_run_ = {values_, objects_};
    }
    if (depth != 2 || event != Event::object_end || failure) return true;
    try {
      if (!take_run(value)) return true;
      std::tie(values_, objects_) = before_run_;
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    return false;
  }

  bool take_run(const Json& value) {
    if (section_ == "stress") results.stress.push_back(run_from(value));
    if (section_ == "sweeps") results.sweeps.push_back(sweep_from(value));
    if (section_ == "starve") results.starve.push_back(value.get<StarveRun>());
    return section_ == "stress" || section_ == "sweeps" || section_ == "starve";
  }

  std::string section_;
  std::size_t values_ = 0;
  std::size_t objects_ = 0;
  std::pair<std::size_t, std::size_t> before_run_;
};

Results finish_results(FileParser& parser, const Json& json) {
  if (parser.failure) std::rethrow_exception(parser.failure);
  for (const char* section : {"stress", "sweeps", "starve"}) {
    if (json.at(section) != Json::array())
      throw std::range_error(fmt::format("its \"{}\" is not a list of runs", section));
  }
  Results results = std::move(parser.results);
  json.at("machine").get_to(results.machine);
  json.at("command").get_to(results.command);
  json.at("interrupted").get_to(results.interrupted);
  if (json.contains("floor")) results.floor = run_from(json.at("floor"));
  results.others_cpus = json.value("others_cpus", 0.0);
  return results;
}

SavedSnapshot snapshot_from(const Json& json) {
  auto snapshot = json.get<SavedSnapshot>();
  snapshot.worst_reports = json.value("worst_reports", snapshot.worst_reports);
  snapshot.sites = json.value("sites", snapshot.sites);
  snapshot.oldest_chains = json.value("oldest_chains", snapshot.oldest_chains);
  snapshot.chain_count = json.value("chain_count", snapshot.chain_count);
  return snapshot;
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

Json json_of(const StressRun& run) {
  Json json = run;
  json["latency_percentiles_ns"] = summary_of(run.latency_ns);
  if (!run.options.workload.empty()) json["options"]["workload"] = run.options.workload;
  if (run.working_share != 0) json["working_share"] = run.working_share;
  if (!run.slices.empty())
    json.update(
        {{"windows", run.windows}, {"slices", run.slices}, {"intervals_ns", run.intervals_ns}});
  return json;
}

/// The library's message, such as "[json.exception.out_of_range.403] key 'cpu' not found", in words
/// about the file.
std::string explain(const Json::exception& error) {
  const std::string_view text = error.what();
  const auto between = [&](std::string_view from, std::string_view to) {
    const std::size_t start = std::min(text.find(from), text.size() - from.size()) + from.size();
    return text.substr(start, text.find(to, start) - start);
  };
  switch (error.id) {
    case 302:
      return fmt::format("a value that must be of type {} is of type {}", between("must be ", ","),
                         between("but is ", "\n"));
    case 401:
      return "a list is too short";
    case 403:
      return fmt::format("the field \"{}\" is missing", between("'", "'"));
    case 406:
      return "a number is too large";
    default:
      return "a value is of the wrong type";
  }
}

}  // namespace

std::string to_json_text(const Results& results) {
  Json json{{"format", "tickloop-lab"},
            {"version", format_version},
            {"machine", results.machine},
            {"command", results.command},
            {"interrupted", results.interrupted},
            {"stress", Json::array()},
            {"sweeps", Json::array()},
            {"starve", results.starve}};
  for (const StressRun& run : results.stress) json["stress"].push_back(json_of(run));
  for (const Sweep& sweep : results.sweeps) {
    Json& saved = json["sweeps"].emplace_back(sweep);
    if (sweep.range_per_s[1] != 0) saved["range_per_s"] = sweep.range_per_s;
    if (!sweep.caveat.empty()) saved["caveat"] = sweep.caveat;
  }
  if (results.floor)
    json.update({{"floor", json_of(*results.floor)}, {"others_cpus", results.others_cpus}});
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

Results load_results(const std::filesystem::path& path) {
  const std::string text = read_text(path);
  try {
    FileParser parser;
    const Json json = parser.parse(text);
    const std::string format = json.is_object() ? json.value("format", "") : "";
    if (format != "tickloop-lab" && format != "tickloop-snapshot")
      throw std::range_error("it has no \"format\" of tickloop's");
    if (json.at("version") != format_version) {
      throw std::range_error(fmt::format("it has version {}, and this lab reads version {}",
                                         json.at("version").dump(), format_version));
    }
    if (format == "tickloop-lab") return finish_results(parser, json);
    return {.command = path.filename(), .snapshot = snapshot_from(json)};
  } catch (const Json::parse_error& error) {
    const char* fault =
        error.byte > text.size() ? "it is empty or truncated" : "it is not JSON in UTF-8";
    throw UsageError(
        fmt::format("{}: not a result file: {} (at byte {})", path.string(), fault, error.byte));
  } catch (const Json::exception& error) {
    throw UsageError(fmt::format("{}: not a result file: {}", path.string(), explain(error)));
  } catch (const std::exception& error) {
    throw UsageError(fmt::format("{}: not a result file: {}", path.string(), error.what()));
  }
}

}  // namespace tickloop::lab
