// What the lab measures. The names of the fields are those of the result file, version 1.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tickloop/histogram.hpp>
#include <vector>

#include "lab/units.hpp"

namespace tickloop::lab {

struct Machine {
  std::string cpu;
  int cores = 0;
  std::string kernel;
  std::string compiler;
  std::string tbb_version;

  static Machine this_one();
  [[nodiscard]] std::string describe() const;
  friend bool operator==(const Machine&, const Machine&) = default;
};

struct StressOptions {
  std::string subject = "tickloop";
  std::vector<std::string> sources{"threads"};
  /// "constant", "poisson", "bursts", or "flat-out", which is closed-loop and has no rate.
  std::string load = "constant";
  double rate_per_s = 100'000;
  std::int64_t duration_ns = 1'000'000'000;
  std::int64_t producers = 1;
  std::int64_t burst = 100;
  std::int64_t payload_bytes = 0;
  std::int64_t work_ns = 0;
  /// The loop is blocked for this long once a second.
  std::int64_t stall_ns = 0;
  std::int64_t capacity = 65'536;
  std::string profile = "browser";
  std::string wait = "balanced";
  std::uint64_t seed = 1;
  /// Empty for none.
  std::string workload;

  [[nodiscard]] bool closed_loop() const { return load == "flat-out"; }
  [[nodiscard]] std::string describe_rate() const {
    return closed_loop() ? "closed-loop" : show_count(rate_per_s) + "/s";
  }
  /// What is asked of the subject, apart from the rate.
  [[nodiscard]] std::string describe_load() const;
  /// That, and how it was run.
  [[nodiscard]] std::string describe() const;
  friend bool operator==(const StressOptions&, const StressOptions&) = default;
};

/// Whether this is one of the lab's own subjects.
bool is_built_in(const std::string& subject);

/// A figure, and the range in which it lies with 95% confidence.
struct Estimate {
  double value = 0;
  double low = 0;
  double high = 0;

  [[nodiscard]] bool is_below(const Estimate& other) const { return high < other.low; }
};

/// The tasks that were planned for one short stretch of a run.
struct Window {
  double at_ms = 0;
  std::uint64_t tasks = 0;
  std::int64_t p50_ns = 0;
  std::int64_t p99_ns = 0;
  std::int64_t max_ns = 0;
  /// From the real send time. Files from 0.2 lack it.
  std::int64_t raw_p99_ns = -1;
};

/// One turn of a run. Other subjects and rates have theirs in between.
struct Slice {
  double achieved_per_s = 0;
  /// Of its median window.
  double p50_ns = 0;
  double p99_ns = 0;
};

struct StressRun {
  StressOptions options;
  std::int64_t elapsed_ns = 0;
  std::uint64_t offered = 0;
  std::uint64_t completed = 0;
  std::uint64_t rejected = 0;
  std::uint64_t still_queued = 0;
  /// Duplicates, corrupt tasks, and tasks out of their producer's order.
  std::uint64_t misordered = 0;
  double offered_per_s = 0;
  double achieved_per_s = 0;
  double cpu_ns_per_task = 0;
  int threads = 0;
  /// From the planned send time.
  tl::Histogram latency_ns;
  /// From the real send time.
  tl::Histogram uncorrected_ns;
  tl::Histogram generator_lag_ns;

  // Files from 0.1 have none of these.
  std::vector<Window> windows;
  std::vector<Slice> slices;
  /// For the whole run's percentiles, by names such as "p99".
  std::map<std::string, std::array<double, 2>> intervals_ns;
  /// The share of its time that the consumer spent in the workload and in `work_ns`.
  double working_share = 0;

  [[nodiscard]] bool sound() const {
    return offered == completed + rejected + still_queued && misordered == 0;
  }
};

struct Sweep {
  std::string subject;
  std::int64_t p99_limit_ns = 0;
  /// 0 if no rate met the limit.
  double highest_rate_per_s = 0;
  /// Where the edge moved during the sweep. Zeros in files from 0.1.
  std::array<double, 2> range_per_s{};
  /// A sentence, if the rate is not simply what the subject can take.
  std::string caveat;
};

struct LagSeries {
  tl::Histogram lag_ns;
  /// Pairs of the planned time and the worst lag around it.
  std::vector<std::array<double, 2>> timeline_ms;
};

inline constexpr std::array<const char*, 4> probe_names{"timer", "io", "frame", "task"};

struct StarveVariant {
  /// "baseline", "starved" or "remedy".
  std::string name;
  std::map<std::string, LagSeries> probes;
  std::vector<std::string> diagnosis;

  [[nodiscard]] double worst_lag_ns() const;
};

struct StarveRun {
  std::string scenario;
  std::string description;
  std::string remedy;
  std::string profile;
  std::int64_t intensity_ns = 0;
  std::vector<StarveVariant> variants;
};

/// What a user's own program saved from its `Monitor`.
struct SavedSnapshot {
  struct Queue {
    tl::Histogram lag_ns;
    tl::Histogram run_time_ns;
    std::uint64_t depth = 0;
    std::int64_t oldest_ns = 0;
  };
  struct Lane {
    tl::Histogram waiting_ns;
    tl::Histogram service_ns;
    std::int64_t oldest_ns = 0;
  };
  struct Site {
    std::string site;
    std::string label;
    std::int64_t time_ns = 0;
    std::uint64_t calls = 0;

    /// The site and its label, on one line.
    [[nodiscard]] std::string name() const;
  };
  struct Report {
    std::string text;
    std::int64_t at_ns = 0;
  };
  struct Chain {
    std::string owner;
    std::string steps;
    std::uint64_t count = 0;
    std::int64_t age_ns = 0;
  };

  std::int64_t elapsed_ns = 0;
  std::int64_t busy_ns = 0;
  std::uint64_t frames = 0;
  std::uint64_t late_frames = 0;
  std::uint64_t dropped_frames = 0;
  std::map<std::string, Queue> sources;
  std::map<std::string, Lane> lanes;
  std::vector<Report> reports;
  std::vector<Report> worst_reports;
  std::vector<Site> sites;
  std::vector<Chain> oldest_chains;
  std::uint64_t chain_count = 0;
};

struct Results {
  Machine machine;
  std::string command;
  bool interrupted = false;
  std::vector<StressRun> stress;
  std::vector<Sweep> sweeps;
  std::vector<StarveRun> starve;
  /// Only in what was loaded from a snapshot; `command` is then the file's name.
  std::optional<SavedSnapshot> snapshot;
  /// The machine's own noise: a bare futex, measured between the slices of the stress runs.
  std::optional<StressRun> floor;
  /// How many CPUs other programs, and the host of a virtual machine, used meanwhile.
  double others_cpus = 0;

  /// A run failed its check, or a sweep found no rate.
  [[nodiscard]] bool failed() const;
};

/// The repetitions of one configuration.
struct Group {
  std::vector<const StressRun*> runs;
  /// Counts and histograms summed, rates averaged.
  StressRun total;
};

/// In the order in which each was first run.
std::vector<Group> group_repetitions(const std::vector<StressRun>& runs);

inline constexpr std::array<double, 5> shown_percentiles{50, 90, 99, 99.9, 99.99};

/// Withheld unless at least ten samples lie beyond it.
std::optional<std::int64_t> supported_percentile(const tl::Histogram& histogram, double percent);
/// "-" if it is withheld.
std::string show_percentile(const tl::Histogram& histogram, double percent);
std::string show_max(const tl::Histogram& histogram);

}  // namespace tickloop::lab
