// Puts load on the subjects, a slice at a time.
#pragma once

#include <map>
#include <memory>
#include <tickloop/tickloop.hpp>

#include "lab/stress/cpus.hpp"
#include "lab/stress/generators.hpp"
#include "lab/stress/subject.hpp"

namespace lab {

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

  /// Gives the sum.
  tl::Histogram add_windows(const std::vector<tl::Histogram>& windows, tl::Duration length);

  StressRun run_;
  tl::Duration window_;
  std::size_t planned_slices_;
  std::vector<Schedule> schedules_;
  std::vector<tl::Histogram> windows_;
  tl::Duration planned_time_{};
  tl::Duration offering_time_{};
  std::int64_t cpu_ns_ = 0;
};

struct SliceOutcome {
  Slice figures;
  tl::Histogram latency_ns;
  /// Nine tenths of the rate were offered, and all were accepted and run in time.
  bool kept_up = false;
  /// Its backlog took over a twentieth of its length to drain. A longer slice would have more.
  bool fell_behind = false;
  /// Most of the latency was the generator's own lag.
  bool generator_was_late = false;
};

/// The consumer's side, on the calling thread. All of its measurements share the options of the
/// loop, the number of producers and the capacity.
class Rig {
 public:
  /// With `pin`, the consumer has the first CPU, and the producers share out the others. The
  /// simulated clock is for sources on the loop's own thread.
  Rig(const StressOptions& options, bool pin, tl::Clock clock = tl::Clock::steady);

  SliceOutcome run_slice(Measurement& measurement, tl::Duration length);
  SliceOutcome run_slice(Measurement& measurement) {
    return run_slice(measurement, measurement.slice_length());
  }
  /// The same, for the machine's own noise.
  SliceOutcome run_floor(tl::Duration length) { return run_slice(floor_, length); }

  /// Adds the floor and the load of other programs.
  void describe_machine(Results& results) const;

 private:
  std::vector<Offer> run_producers(Measurement& measurement, Subject& subject, const Tally& tally);

  const std::vector<std::size_t> cpus_ = allowed_cpus();
  const bool pin_;
  OthersLoad others_{cpus_};
  tl::Loop loop_;
  tl::Io io_{loop_};
  std::map<std::string, std::unique_ptr<Subject>> subjects_;
  Measurement floor_;
};

}  // namespace lab
