// Snapshots in Prometheus's text format.
#include <algorithm>
#include <array>
#include <charconv>
#include <set>
#include <stdexcept>

#include "monitor/json.hpp"

namespace tickloop {
namespace {

std::string label_pair(const std::string& name, std::string_view value) {
  std::string quoted = name + "=\"";
  for (const char letter : value) {
    if (letter == '"' || letter == '\\' || letter == '\n') quoted += '\\';
    quoted += letter == '\n' ? 'n' : letter;
  }
  return quoted + '"';
}

std::string joined_labels(const std::string& first, const std::string& second) {
  return first + (first.empty() || second.empty() ? "" : ",") + second;
}

/// Groups samples by metric family, as the format requires, even if they come from different loops.
class Exposition {
 public:
  /// The samples that follow have these labels too.
  void begin_loop(std::string labels) {
    loop_labels_ = std::move(labels);
    families_begun_ = 0;
  }
  /// Starts the family of the next samples. Each loop has the same families in the same order.
  void family(std::string_view name, std::string_view type, std::string_view help) {
    name_ = "tickloop_" + std::string(name);
    if (families_begun_++ == families_.size())
      families_.push_back("# HELP " + name_ + " " + std::string(help) + "\n# TYPE " + name_ + " " +
                          std::string(type) + "\n");
  }

  void sample(const std::string& labels, std::uint64_t count, const char* suffix = "") {
    add_line(labels, static_cast<double>(count), suffix);
  }
  void sample(const std::string& labels, std::chrono::duration<double> time) {
    add_line(labels, time.count(), "");
  }
  void sample(const std::string& labels, const Histogram& times) {
    // The last bucket's `value` is the maximum, which moves, and a cumulative count must never
    // fall. So each bucket counts at its middle.
    const auto middle = [](const Histogram::Bucket& bucket) {
      return static_cast<double>(Histogram::middle_of(Histogram::bucket_of(bucket.value)));
    };
    const std::vector<Histogram::Bucket> buckets = times.buckets();
    auto next = buckets.begin();
    std::uint64_t within = 0;
    for (const double limit : {1e-5, 1e-4, 5e-4, 1e-3, 5e-3, 1e-2, 5e-2, 0.1, 0.5, 1.0, 10.0}) {
      for (; next != buckets.end() && middle(*next) <= limit * 1e9; ++next) within += next->count;
      sample(joined_labels(labels, label_pair("le", number(limit))), within, "_bucket");
    }
    sample(joined_labels(labels, label_pair("le", "+Inf")), times.count(), "_bucket");
    double sum = 0;
    for (const auto& bucket : buckets) sum += middle(bucket) * static_cast<double>(bucket.count);
    add_line(labels, sum / 1e9, "_sum");
    sample(labels, times.count(), "_count");
  }

  std::string text() const {
    std::string whole;
    for (const std::string& each : families_) whole += each;
    return whole;
  }

 private:
  void add_line(const std::string& labels, double value, const char* suffix) {
    const std::string all = joined_labels(loop_labels_, labels);
    families_[families_begun_ - 1] +=
        name_ + suffix + (all.empty() ? "" : "{" + all + "}") + " " + number(value) + "\n";
  }

  static std::string number(double value) {
    std::array<char, 32> digits{};
    return {digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr};
  }

  std::string loop_labels_;
  std::vector<std::string> families_;
  std::size_t families_begun_ = 0;
  std::string name_;
};

void check_label_name(const std::string& name) {
  constexpr std::array taken{"source", "lane", "site", "label", "outcome", "le"};
  constexpr std::string_view letters =
      "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  const auto refuse = [&](const char* reason) {
    throw std::invalid_argument("tickloop: the label name \"" + name + "\" " + reason);
  };
  if (name.empty() || name.find_first_not_of(letters) != std::string::npos || name[0] <= '9' ||
      name.starts_with("__"))
    refuse("must have only letters, digits and underscores, and begin with no digit or \"__\"");
  if (std::ranges::find(taken, name) != taken.end()) refuse("is one that the page uses itself");
}

void write_loop(Exposition& out, const Snapshot& snapshot) {
  const auto by_source = [&](auto figure) {
    for (std::size_t index = 0; index < source_count; ++index) {
      const SourceStats& stats = snapshot.sources[index];
      if (stats.run_time.count() != 0 || stats.depth != 0)
        out.sample(label_pair("source", to_string(static_cast<Source>(index))), stats.*figure);
    }
  };
  const auto by_lane = [&](auto figure) {
    for (std::size_t index = 0; index < pool_lane_count; ++index)
      out.sample(label_pair("lane", to_string(static_cast<PoolLane>(index))),
                 snapshot.lanes[index].*figure);
  };
  const auto by_site = [&out, sites = detail::named_sites(snapshot)](auto figure) {
    for (const detail::NamedSite& each : sites)
      out.sample(label_pair("site", each.site) + "," + label_pair("label", each.label),
                 each.*figure);
  };

  out.family("elapsed_seconds_total", "counter", "Time since the monitor was made.");
  out.sample("", snapshot.elapsed);
  out.family("busy_seconds_total", "counter", "Time in which the loop ran callbacks.");
  out.sample("", snapshot.elapsed * snapshot.utilisation);
  out.family("lag_seconds", "histogram", "From a callback's due or ready time to its start.");
  by_source(&SourceStats::lag);
  out.family("run_time_seconds", "histogram", "Of a callback and its checkpoint.");
  by_source(&SourceStats::run_time);
  out.family("queue_depth", "gauge", "Tasks that wait, or timers that are set.");
  by_source(&SourceStats::depth);
  out.family("queue_oldest_seconds", "gauge", "How long the first item has been ready.");
  by_source(&SourceStats::oldest);
  out.family("pool_wait_seconds", "histogram", "Before a thread took a job.");
  by_lane(&LaneStats::waiting);
  out.family("pool_service_seconds", "histogram", "While a thread ran a job.");
  by_lane(&LaneStats::service);
  out.family("pool_oldest_seconds", "gauge",
             "How long the oldest job without a thread has waited.");
  by_lane(&LaneStats::oldest);
  out.family("checkpoint_seconds", "histogram", "Of the checkpoints that ran anything.");
  out.sample("", snapshot.checkpoint_time);
  out.family("site_seconds_total", "counter", "Time in the callbacks of one place.");
  by_site(&detail::NamedSite::time);
  out.family("site_calls_total", "counter", "Callbacks of one place.");
  by_site(&detail::NamedSite::calls);
  out.family("frames_total", "counter", "Frames. The late ones are also among the rendered.");
  out.sample(label_pair("outcome", "rendered"), snapshot.frames.rendered);
  out.sample(label_pair("outcome", "late"), snapshot.frames.late);
  out.sample(label_pair("outcome", "dropped"), snapshot.frames.dropped);
  out.family("reports_total", "counter", "Reports of stalls and of late callbacks.");
  out.sample("", snapshot.reports.empty() ? 0 : snapshot.reports.back().number);
  out.family("reports_held_back_total", "counter", "Those that the rate limit held back.");
  out.sample("", snapshot.reports_held_back);
  out.family("await_chains", "gauge", "Chains of coroutines that wait.");
  out.sample("", snapshot.chain_count);
  out.family("await_oldest_seconds", "gauge", "How long the oldest chain has waited.");
  out.sample("", snapshot.oldest_chains.empty() ? Duration() : snapshot.oldest_chains.front().age);
}

}  // namespace

std::string to_prometheus(const Snapshot& snapshot) {
  Exposition out;
  write_loop(out, snapshot);
  return out.text();
}

std::string to_prometheus(const std::vector<LabelledSnapshot>& loops) {
  Exposition out;
  std::set<std::string> seen;
  for (const auto& [labels, snapshot] : loops) {
    std::string text;
    for (const auto& [name, value] : labels) {
      check_label_name(name);
      // Prometheus treats an empty value as an absent label.
      if (!value.empty()) text = joined_labels(text, label_pair(name, detail::valid_utf8(value)));
    }
    if (!seen.insert(text).second)
      throw std::invalid_argument("tickloop: two snapshots have the same labels: {" + text + "}");
    out.begin_loop(std::move(text));
    write_loop(out, snapshot);
  }
  return out.text();
}

}  // namespace tickloop
