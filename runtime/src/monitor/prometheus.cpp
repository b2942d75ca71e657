// A snapshot in Prometheus's text format.
#include <array>
#include <charconv>

#include "monitor/json.hpp"

namespace tickloop {
namespace {

class Exposition {
 public:
  /// The samples that follow are of this family.
  void family(std::string_view name, std::string_view type, std::string_view help) {
    name_ = "tickloop_" + std::string(name);
    text += "# HELP " + name_ + " " + std::string(help) + "\n# TYPE " + name_ + " " +
            std::string(type) + "\n";
  }

  void sample(const std::string& labels, double value, const char* suffix = "") {
    text +=
        name_ + suffix + (labels.empty() ? "" : "{" + labels + "}") + " " + number(value) + "\n";
  }
  void count(const std::string& labels, std::uint64_t value, const char* suffix = "") {
    sample(labels, static_cast<double>(value), suffix);
  }
  void seconds(const std::string& labels, std::chrono::duration<double> value) {
    sample(labels, value.count());
  }

  void times(const std::string& labels, const Histogram& histogram) {
    const std::string before = labels.empty() ? "" : labels + ",";
    const std::vector<Histogram::Bucket> buckets = histogram.buckets();
    auto next = buckets.begin();
    std::uint64_t within = 0;
    for (const double limit : {1e-5, 1e-4, 5e-4, 1e-3, 5e-3, 1e-2, 5e-2, 0.1, 0.5, 1.0, 10.0}) {
      // By the bucket's middle, since its value moves while it is the last, and a count must not
      // fall.
      for (; next != buckets.end() && static_cast<double>(Histogram::middle_of(
                                          Histogram::bucket_of(next->value))) <= limit * 1e9;
           ++next)
        within += next->count;
      count(before + label("le", number(limit)), within, "_bucket");
    }
    count(before + label("le", "+Inf"), histogram.count(), "_bucket");
    double sum = 0;
    for (const auto& [value, times] : buckets)
      sum += static_cast<double>(Histogram::middle_of(Histogram::bucket_of(value))) *
             static_cast<double>(times);
    sample(labels, sum / 1e9, "_sum");
    count(labels, histogram.count(), "_count");
  }

  static std::string label(const char* name, std::string_view value) {
    std::string quoted = std::string(name) + "=\"";
    for (const char letter : value) {
      if (letter == '"' || letter == '\\' || letter == '\n') quoted += '\\';
      quoted += letter == '\n' ? 'n' : letter;
    }
    return quoted + '"';
  }

  std::string text;

 private:
  static std::string number(double value) {
    std::array<char, 32> digits{};
    return {digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr};
  }

  std::string name_;
};

}  // namespace

std::string to_prometheus(const Snapshot& snapshot) {
  Exposition out;
  const auto for_each_source = [&](const auto& write) {
    for (std::size_t index = 0; index < source_count; ++index) {
      const SourceStats& stats = snapshot.sources[index];
      if (stats.run_time.count() != 0 || stats.depth != 0)
        write(Exposition::label("source", to_string(static_cast<Source>(index))), stats);
    }
  };
  const auto for_each_lane = [&](const auto& write) {
    for (std::size_t index = 0; index < pool_lane_count; ++index)
      write(Exposition::label("lane", to_string(static_cast<PoolLane>(index))),
            snapshot.lanes[index]);
  };
  const auto for_each_site = [sites = detail::named_sites(snapshot)](const auto& write) {
    for (const detail::NamedSite& each : sites)
      write(Exposition::label("site", each.site) + "," + Exposition::label("label", each.label),
            each);
  };

  out.family("elapsed_seconds_total", "counter", "Time since the monitor was made.");
  out.seconds("", snapshot.elapsed);
  out.family("busy_seconds_total", "counter", "Time in which the loop ran callbacks.");
  out.seconds("", snapshot.elapsed * snapshot.utilisation);
  out.family("lag_seconds", "histogram", "From a callback's due or ready time to its start.");
  for_each_source([&](const auto& labels, const auto& stats) { out.times(labels, stats.lag); });
  out.family("run_time_seconds", "histogram", "Of a callback and its checkpoint.");
  for_each_source(
      [&](const auto& labels, const auto& stats) { out.times(labels, stats.run_time); });
  out.family("queue_depth", "gauge", "Tasks that wait, or timers that are set.");
  for_each_source([&](const auto& labels, const auto& stats) { out.count(labels, stats.depth); });
  out.family("queue_oldest_seconds", "gauge", "How long the first item has been ready.");
  for_each_source(
      [&](const auto& labels, const auto& stats) { out.seconds(labels, stats.oldest); });
  out.family("pool_wait_seconds", "histogram", "Before a thread took a job.");
  for_each_lane([&](const auto& labels, const auto& stats) { out.times(labels, stats.waiting); });
  out.family("pool_service_seconds", "histogram", "While a thread ran a job.");
  for_each_lane([&](const auto& labels, const auto& stats) { out.times(labels, stats.service); });
  out.family("pool_oldest_seconds", "gauge",
             "How long the oldest job without a thread has waited.");
  for_each_lane([&](const auto& labels, const auto& stats) { out.seconds(labels, stats.oldest); });
  out.family("checkpoint_seconds", "histogram", "Of the checkpoints that ran anything.");
  out.times("", snapshot.checkpoint_time);
  out.family("site_seconds_total", "counter", "Time in the callbacks of one place.");
  for_each_site([&](const auto& labels, const auto& site) { out.seconds(labels, site.time); });
  out.family("site_calls_total", "counter", "Callbacks of one place.");
  for_each_site([&](const auto& labels, const auto& site) { out.count(labels, site.calls); });
  out.family("frames_total", "counter", "Frames. The late ones are also among the rendered.");
  out.count(Exposition::label("outcome", "rendered"), snapshot.frames.rendered);
  out.count(Exposition::label("outcome", "late"), snapshot.frames.late);
  out.count(Exposition::label("outcome", "dropped"), snapshot.frames.dropped);
  out.family("reports_total", "counter", "Reports of stalls and of late callbacks.");
  out.count("", snapshot.reports.empty() ? 0 : snapshot.reports.back().number);
  out.family("reports_held_back_total", "counter", "Those that the rate limit held back.");
  out.count("", snapshot.reports_held_back);
  return std::move(out.text);
}

}  // namespace tickloop
