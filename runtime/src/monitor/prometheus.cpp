// Snapshots in Prometheus's text format.
#include <algorithm>
#include <array>
#include <charconv>
#include <set>
#include <stdexcept>

#include "monitor/json.hpp"

namespace tickloop {
namespace {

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

  void sample(const std::string& labels, double value, const char* suffix = "") {
    const std::string all = joined(loop_labels_, labels);
    families_[families_begun_ - 1] +=
        name_ + suffix + (all.empty() ? "" : "{" + all + "}") + " " + number(value) + "\n";
  }
  void count(const std::string& labels, std::uint64_t value, const char* suffix = "") {
    sample(labels, static_cast<double>(value), suffix);
  }
  void seconds(const std::string& labels, std::chrono::duration<double> value) {
    sample(labels, value.count());
  }

  void times(const std::string& labels, const Histogram& histogram) {
    const std::vector<Histogram::Bucket> buckets = histogram.buckets();
    auto next = buckets.begin();
    std::uint64_t within = 0;
    for (const double limit : {1e-5, 1e-4, 5e-4, 1e-3, 5e-3, 1e-2, 5e-2, 0.1, 0.5, 1.0, 10.0}) {
      // Compare the bucket's middle. The last bucket's `value` is the maximum, which moves, and a
      // cumulative count must never fall.
      for (; next != buckets.end() && static_cast<double>(Histogram::middle_of(
                                          Histogram::bucket_of(next->value))) <= limit * 1e9;
           ++next)
        within += next->count;
      count(joined(labels, label("le", number(limit))), within, "_bucket");
    }
    count(joined(labels, label("le", "+Inf")), histogram.count(), "_bucket");
    double sum = 0;
    for (const auto& [value, times] : buckets)
      sum += static_cast<double>(Histogram::middle_of(Histogram::bucket_of(value))) *
             static_cast<double>(times);
    sample(labels, sum / 1e9, "_sum");
    count(labels, histogram.count(), "_count");
  }

  static std::string label(const std::string& name, std::string_view value) {
    std::string quoted = name + "=\"";
    for (const char letter : value) {
      if (letter == '"' || letter == '\\' || letter == '\n') quoted += '\\';
      quoted += letter == '\n' ? 'n' : letter;
    }
    return quoted + '"';
  }

  static std::string joined(const std::string& first, const std::string& second) {
    return first + (first.empty() || second.empty() ? "" : ",") + second;
  }

  std::string text() const {
    std::string whole;
    for (const std::string& each : families_) whole += each;
    return whole;
  }

 private:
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
  out.family("await_chains", "gauge", "Chains of coroutines that wait.");
  out.count("", snapshot.chain_count);
  out.family("await_oldest_seconds", "gauge", "How long the oldest chain has waited.");
  out.seconds("", snapshot.oldest_chains.empty() ? Duration() : snapshot.oldest_chains.front().age);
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
      if (!value.empty())
        text = Exposition::joined(text, Exposition::label(name, detail::valid_utf8(value)));
    }
    if (!seen.insert(text).second)
      throw std::invalid_argument("tickloop: two snapshots have the same labels: {" + text + "}");
    out.begin_loop(std::move(text));
    write_loop(out, snapshot);
  }
  return out.text();
}

}  // namespace tickloop
