// The search for a subject's highest rate.
//
// It is a staircase: a rate that passes is followed by a higher one, and one that fails by a lower.
// The rates that it settles among are the edge, and one stall of the machine moves it by one step.
// A slice is judged by its median window, which would hide stalls, so whole runs are then checked
// for those.
#include <fmt/format.h>
#include <algorithm>
#include <cmath>
#include <span>

#include "lab/results/statistics.hpp"
#include "lab/session.hpp"
#include "lab/stress/stress.hpp"

namespace tickloop::lab {
namespace {

using namespace std::chrono_literals;

constexpr int steps_in_a_doubling = 4;
constexpr double lowest_rate = 100;
constexpr double highest_rate = 1e9;
constexpr std::size_t trial_count = 140;
/// The trials before these only find the edge.
constexpr std::size_t counted_trials = 124;

class Search {
 public:
  Search(Rig& rig, StressOptions options, tl::Duration limit)
      : rig_(rig), options_(std::move(options)), limit_(limit) {}

  /// Says whether there is more to try.
  bool try_next() {
    if (trials_.size() == trial_count || failures_at_the_bottom_ == 3 || has_failed_) return false;
    const SliceOutcome outcome = rig_.run_slice(at(step_));
    has_failed_ = !outcome.sound;
    if (interrupted() || has_failed_) return false;
    const bool passed =
        outcome.kept_up && outcome.figures.p99_ns <= static_cast<double>(limit_.count());
    streak_ = !trials_.empty() && trials_.back().passed == passed ? streak_ + 1 : 1;
    if (streak_ == 1 && !trials_.empty()) stride_ = std::max(stride_ / 2, 1);
    if (streak_ > 3) stride_ = std::min(stride_ * 2, longest_stride);
    trials_.push_back({step_, passed, outcome.generator_was_late});
    const int next = step_ + (passed ? stride_ : -stride_);
    if (rate_at(next) >= std::min(lowest_rate, options_.rate_per_s) &&
        rate_at(next) <= highest_rate) {
      step_ = next;
    } else if (!passed) {
      ++failures_at_the_bottom_;
    }
    return true;
  }

  /// A planted stall that fails every rate needs no staircase.
  void skip_if_stalls_decide() {
    if (options_.stall_ns != 0 && !highest_step_without_stalls(0)) failures_at_the_bottom_ = 3;
  }

  Sweep conclude() {
    Sweep sweep{options_.subject, limit_.count()};
    if (has_failed_) return {sweep.subject, sweep.p99_limit_ns, 0, {}, "It failed its check."};
    std::vector<int> passed;
    std::vector<int> tried;
    int generator_votes = 0;
    for (const Trial& trial : std::span(trials_).last(std::min(trials_.size(), counted_trials))) {
      tried.push_back(trial.step);
      if (trial.passed) passed.push_back(trial.step);
      if (!trial.passed) generator_votes += trial.generator_was_late ? 1 : -1;
    }
    if (passed.empty()) {
      sweep.caveat = options_.stall_ns != 0 && trials_.empty()
                         ? "The planted stall exceeds it at every rate."
                         : "";
      return sweep;
    }
    std::ranges::sort(passed);
    std::ranges::sort(tried);
    // The machine has slow spells, and the answer must hold in most of them when it is tried again.
    const int edge = passed[passed.size() / 4];
    sweep.highest_rate_per_s = rate_at(edge);
    sweep.range_per_s = {rate_at(passed[passed.size() / 10]),
                         rate_at(std::max(edge, tried[tried.size() - 1 - tried.size() / 10]))};
    if (generator_votes > 0)
      sweep.caveat =
          "The generator was the limit: the producers, which also call push, fell behind first.";
    if (interrupted()) sweep.caveat = "The sweep was cut short, so this is a rough figure.";

    // Close to the edge, any stall of the machine leaves a backlog that spoils a whole run.
    const int easy = edge - 2 * steps_in_a_doubling;
    const std::optional<int> clean = interrupted() ? easy : highest_step_without_stalls(easy);
    if (machine_decides_) {
      sweep.caveat +=
          (sweep.caveat.empty() ? "" : " ") + std::string(
                                                  "This holds for the typical window. Over a whole "
                                                  "run the machine's own stalls exceed the limit.");
    } else if (clean != easy && !interrupted()) {
      sweep.caveat = fmt::format(
          "The typical window meets the limit up to {}/s, but a whole run has rejections, or "
          "stalls that the floor does not have.",
          show_count(rate_at(edge)));
      sweep.highest_rate_per_s = clean ? rate_at(*clean) : 0;
      sweep.range_per_s = {sweep.highest_rate_per_s, clean ? rate_at(*clean + longest_stride) : 0};
    }
    return sweep;
  }

  void add_runs_to(Results& results) const {
    for (const auto& [step, measurement] : measurements_)
      results.stress.push_back(measurement.result());
  }

 private:
  static constexpr int longest_stride = 2 * steps_in_a_doubling;

  struct Trial {
    int step;
    bool passed;
    bool generator_was_late;
  };

  [[nodiscard]] double rate_at(int step) const {
    return std::round(options_.rate_per_s *
                      std::exp2(static_cast<double>(step) / steps_in_a_doubling));
  }

  Measurement& at(int step) {
    StressOptions options = options_;
    options.rate_per_s = std::max(rate_at(step), 1.0);
    return measurements_.try_emplace(step, options).first->second;
  }

  /// A stall of the subject's comes in every run, and one of the machine's only in some.
  bool some_whole_run_passes(int step, int attempts) {
    const tl::Duration duration(options_.duration_ns);
    std::vector<double> floors;
    std::int64_t best = INT64_MAX;
    for (int attempt = 0; attempt < attempts && !interrupted(); ++attempt) {
      const SliceOutcome outcome = rig_.run_slice(at(step), duration);
      if (outcome.rejected) continue;
      best = std::min(best, outcome.latency_ns.percentile(99));
      if (best <= limit_.count()) return true;
      if (options_.stall_ns == 0)
        floors.push_back(static_cast<double>(rig_.run_floor(duration).latency_ns.percentile(99)));
    }
    machine_decides_ =
        !floors.empty() && median_of(floors).value >= std::max(static_cast<double>(limit_.count()),
                                                               static_cast<double>(best) / 2);
    return machine_decides_;
  }

  std::optional<int> highest_step_without_stalls(int from) {
    if (some_whole_run_passes(from, options_.stall_ns != 0 ? 4 : 12)) return from;
    for (int step = from - longest_stride; rate_at(step) >= lowest_rate && !interrupted();
         step -= longest_stride) {
      if (some_whole_run_passes(step, 2)) return step;
    }
    return std::nullopt;
  }

  Rig& rig_;
  StressOptions options_;
  tl::Duration limit_;
  std::map<int, Measurement> measurements_;
  std::vector<Trial> trials_;
  int step_ = 0;
  int stride_ = longest_stride;
  int streak_ = 0;
  int failures_at_the_bottom_ = 0;
  bool machine_decides_ = false;
  bool has_failed_ = false;
};

}  // namespace

void run_sweep(Rig& rig, const std::vector<StressOptions>& subjects, tl::Duration limit,
               Results& results) {
  std::vector<Search> searches;
  for (const StressOptions& options : subjects)
    searches.emplace_back(rig, options, limit).skip_if_stalls_decide();
  int round = 0;
  for (bool more = true; more && !interrupted();) {
    more = false;
    rig.progress.share = static_cast<double>(round) / (trial_count + 10);
    for (Search& search : searches) more = (!interrupted() && search.try_next()) || more;
    if (!interrupted() && round++ % 3 == 0) rig.run_floor(20ms);
  }
  for (Search& search : searches) {
    results.sweeps.push_back(search.conclude());
    search.add_runs_to(results);
  }
}

}  // namespace tickloop::lab
