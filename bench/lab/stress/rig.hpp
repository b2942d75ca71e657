// Puts load on the subjects, a slice at a time.
#pragma once

#include <map>
#include <tickloop/tickloop.hpp>

#include "lab/catalogue.hpp"
#include "lab/stress/cpus.hpp"
#include "lab/stress/generators.hpp"

namespace tickloop::lab {

struct SliceOutcome {
  Slice figures;
  tl::Histogram latency_ns;
  /// Nine tenths of the rate were offered, and all were accepted and run in time.
  bool kept_up = false;
  /// Its backlog took over a twentieth of its length to drain. A longer slice would have more.
  bool fell_behind = false;
  bool rejected = false;
  /// Most of the typical window's p99 was the generator's own lag.
  bool generator_was_late = false;
  /// No task of the run so far was lost, doubled or reordered.
  bool sound = true;
};

/// One subject at one rate, as far as it has been measured.
class Measurement {
 public:
  explicit Measurement(const StressOptions& options);

  /// How the run's duration is divided. More slices than that may be run.
  [[nodiscard]] std::size_t planned_slices() const { return planned_slices_; }
  [[nodiscard]] tl::Duration slice_length() const {
    return tl::Duration(run_.options.duration_ns) / static_cast<std::int64_t>(planned_slices_);
  }
  [[nodiscard]] const StressOptions& options() const { return run_.options; }
  [[nodiscard]] bool begun() const { return !run_.slices.empty(); }

  [[nodiscard]] StressRun result() const;

 private:
  friend class Rig;

  /// Returns what the windows say of their slice.
  SliceOutcome add_windows(const std::vector<WindowTally>& windows, tl::Duration length);

  StressRun run_;
  tl::Duration window_;
  std::size_t planned_slices_;
  std::vector<Schedule> schedules_;
  std::vector<tl::Histogram> windows_;
  tl::Duration planned_time_{};
  tl::Duration offering_time_{};
  tl::Duration working_time_{};
  std::int64_t cpu_ns_ = 0;
};

/// The consumer's side, on the calling thread. All of its measurements share the options of the
/// loop, the number of producers, the payload and the capacity.
class Rig {
 public:
  /// With `pin`, the consumer has the first CPU, and the producers share out the others. The
  /// simulated clock is for sources on the loop's own thread.
  Rig(Catalogue catalogue, const StressOptions& options, bool pin,
      tl::Clock clock = tl::Clock::steady);

  SliceOutcome run_slice(Measurement& measurement, tl::Duration length);
  SliceOutcome run_slice(Measurement& measurement) {
    return run_slice(measurement, measurement.slice_length());
  }
  /// The same, for the machine's own noise.
  SliceOutcome run_floor(tl::Duration length) { return run_slice(floor_, length); }

  /// For the line of progress: the present repetition is from `from` to `to` of the whole command,
  /// and `share` of it is done.
  struct Progress {
    double from = 0;
    double to = 1;
    double share = 0;
  } progress;

  /// Adds the floor and the load of other programs.
  void describe_machine(Results& results) const;

 private:
  std::vector<Offer> run_producers(Measurement& measurement, Tally& tally);
  /// A queue lasts for all slices, so that what builds up in it shows.
  const detail::AnyQueue& queue_for(const StressOptions& options);

  const Catalogue catalogue_;
  const std::vector<std::size_t> cpus_ = allowed_cpus();
  const bool pin_;
  OthersLoad others_{cpus_};
  tl::Loop loop_;
  tl::Io io_{loop_};
  std::map<std::string, detail::AnyQueue> queues_;
  Measurement floor_;
};

}  // namespace tickloop::lab
