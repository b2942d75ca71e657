#include "lab/stress/rig.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <atomic>
#include <cmath>
#include <list>
#include <thread>

#include "lab/choices.hpp"
#include "lab/cpu_time.hpp"
#include "lab/results/statistics.hpp"
#include "lab/session.hpp"

namespace lab {
namespace {

using namespace std::chrono_literals;

std::size_t producer_count(const StressOptions& options) {
  return std::ranges::count(options.sources, "threads") != 0
             ? static_cast<std::size_t>(options.producers)
             : 0;
}

int busy_threads(const StressOptions& options) {
  int threads = 1;
  for (const std::string& source : options.sources) {
    if (source != "timers")
      threads += source == "threads" ? static_cast<int>(options.producers) : 1;
  }
  return threads;
}

/// 20 ms, unless that would hold fewer than 100 tasks or a burst, or a run would have over 500.
tl::Duration window_length(const StressOptions& options) {
  const auto tasks = static_cast<double>(
      std::max<std::int64_t>(options.load == "bursts" ? options.burst : 0, 100));
  const tl::Duration for_tasks(
      options.closed_loop() ? 0 : std::llround(tasks * 1e9 / options.rate_per_s));
  return std::max({tl::Duration(20ms), for_tasks, tl::Duration(options.duration_ns / 500)});
}

double per_second(std::uint64_t count, tl::Duration time) {
  return static_cast<double>(count) / std::max(std::chrono::duration<double>(time).count(), 1e-9);
}

}  // namespace

Measurement::Measurement(const StressOptions& options)
    : run_{.options = options, .threads = busy_threads(options)}, window_(window_length(options)) {
  const tl::Duration duration(options.duration_ns);
  // The end of a slice would cut a planted stall short.
  const tl::Duration slice =
      options.stall_ns != 0 ? 1s : std::clamp<tl::Duration>(duration / 10, 60ms, 1s);
  planned_slices_ =
      static_cast<std::size_t>(std::max<std::int64_t>(duration / std::max(slice, window_), 1));
  const std::size_t producers = producer_count(options);
  const std::size_t streams = producers + options.sources.size() - (producers != 0 ? 1 : 0);
  for (std::size_t stream = 0; stream < streams; ++stream)
    schedules_.emplace_back(options, stream, streams);
}

tl::Histogram Measurement::add_windows(const std::vector<tl::Histogram>& windows,
                                       tl::Duration length) {
  constexpr std::size_t most = 1000;
  tl::Histogram sum;
  std::vector<double> medians;
  std::vector<double> tails;
  std::chrono::duration<double, std::milli> at = planned_time_;
  for (const tl::Histogram& window : windows) {
    const double at_ms =
        std::exchange(at, at + length / static_cast<double>(windows.size())).count();
    if (window.count() == 0) continue;
    sum.merge(window);
    medians.push_back(static_cast<double>(window.percentile(50)));
    tails.push_back(static_cast<double>(window.percentile(99)));
    if (windows_.size() == most) continue;  // Only the floor of a long session gets so far.
    run_.windows.push_back(
        {at_ms, window.count(), window.percentile(50), window.percentile(99), window.max()});
    windows_.push_back(window);
  }
  run_.latency_ns.merge(sum);
  run_.slices.push_back({0, median_of(medians).value, median_of(tails).value});
  return sum;
}

StressRun Measurement::result() const {
  constexpr std::size_t most_slices = 1000;
  StressRun run = run_;
  run.slices.resize(std::min(run.slices.size(), most_slices));
  run.offered_per_s = per_second(run.offered, offering_time_);
  run.achieved_per_s = per_second(run.completed, tl::Duration(run.elapsed_ns));
  run.cpu_ns_per_task = static_cast<double>(std::max<std::int64_t>(cpu_ns_, 0)) /
                        static_cast<double>(std::max<std::uint64_t>(run.completed, 1));
  for (const double percent : shown_percentiles) {
    if (supported_percentile(run.latency_ns, percent))
      run.intervals_ns[fmt::format("p{}", percent)] =
          percentile_interval(run.latency_ns, windows_, percent);
  }
  return run;
}

Rig::Rig(const StressOptions& options, bool pin, tl::Clock clock)
    : pin_(pin),
      loop_({.profile = profiles.at(options.profile),
             .clock = clock,
             .wait = ways_of_waiting.at(options.wait),
             .inbox_capacity = static_cast<std::size_t>(options.capacity)}),
      floor_({.subject = "floor", .rate_per_s = 10'000, .duration_ns = 1'000'000'000}) {}

std::vector<Offer> Rig::run_producers(Measurement& measurement, Subject& subject,
                                      const Tally& tally) {
  std::vector<Offer> offers(producer_count(measurement.options()));
  std::atomic<std::size_t> producing = offers.size();
  std::vector<std::jthread> producers;
  for (std::size_t stream = 0; stream < offers.size(); ++stream) {
    // A thread inherits its CPU from the one that starts it.
    if (pin_) run_only_on({cpus_[cpus_.size() > 1 ? 1 + stream % (cpus_.size() - 1) : 0]});
    producers.emplace_back([&, stream, end = tally.end()] {
      offers[stream] =
          produce(measurement.options(), measurement.schedules_[stream], stream, end, subject);
      if (--producing == 0) subject.finish();
    });
  }
  if (offers.empty()) subject.finish();
  try {
    if (pin_) run_only_on({cpus_[0]});
    subject.run();
    if (pin_) run_only_on(cpus_);
  } catch (...) {
    loop_.stop();  // Releases producers that wait for room.
    throw;
  }
  producers.clear();
  return offers;
}

SliceOutcome Rig::run_slice(Measurement& measurement, tl::Duration length) {
  StressRun& run = measurement.run_;
  const StressOptions& options = run.options;
  show_progress(fmt::format("{} at {}", options.subject, options.describe_rate()));
  std::unique_ptr<Subject>& subject = subjects_[options.subject];
  if (!subject) subject = make_subject(options, loop_);

  const std::uint64_t completed_before = run.completed;
  const auto windows =
      static_cast<std::size_t>(std::max<std::int64_t>(length / measurement.window_, 1));
  Tally tally(run, length, windows, measurement.schedules_.size(),
              loop_.options().clock == tl::Clock::simulated ? &loop_ : nullptr);
  subject->begin(tally);
  for (Schedule& schedule : measurement.schedules_)
    schedule.resume(tally.start(), measurement.planned_time_);
  std::list<LoopGenerator> generators;
  for (const std::string& source : options.sources) {
    const std::size_t stream = producer_count(options) + generators.size();
    if (source != "threads")
      generators.emplace_back(loop_, io_, options, source, measurement.schedules_[stream], stream,
                              tally);
  }
  measurement.cpu_ns_ -= process_cpu_ns();
  std::vector<Offer> offers = run_producers(measurement, *subject, tally);
  measurement.cpu_ns_ += process_cpu_ns();

  for (const LoopGenerator& generator : generators) offers.push_back(generator.offer());
  Offer all;
  for (const Offer& offer : offers) {
    all.offered += offer.offered;
    all.rejected += offer.rejected;
    all.lag_ns.merge(offer.lag_ns);
    measurement.cpu_ns_ -= offer.thread_cpu_ns;
  }
  run.offered += all.offered;
  run.rejected += all.rejected;
  run.generator_lag_ns.merge(all.lag_ns);

  const tl::TimePoint end =
      interrupted() ? std::clamp(tally.now(), tally.start(), tally.end()) : tally.end();
  const tl::Duration elapsed = std::max(end, tally.last_completion()) - tally.start();
  SliceOutcome outcome{.latency_ns = measurement.add_windows(tally.windows(), length)};
  run.slices.back().achieved_per_s = per_second(run.completed - completed_before, elapsed);
  run.elapsed_ns += elapsed.count();
  measurement.offering_time_ += end - tally.start();
  measurement.planned_time_ += length;
  outcome.figures = run.slices.back();
  // A random or bursty schedule may itself plan fewer than the rate.
  const bool sent_all = std::ranges::all_of(measurement.schedules_, [&](const Schedule& each) {
    return each.planned() >= tally.end() - length / 10;
  });
  const tl::Duration inherent(outcome.latency_ns.percentile(1) +
                              options.work_ns * (options.load == "bursts" ? options.burst : 1));
  outcome.fell_behind =
      !options.closed_loop() && tally.last_completion() > tally.end() + length / 20 + inherent;
  outcome.kept_up =
      sent_all && !outcome.fell_behind && run.completed - completed_before == all.offered;
  outcome.generator_was_late = all.lag_ns.percentile(90) > outcome.latency_ns.percentile(90) / 2;
  return outcome;
}

void Rig::describe_machine(Results& results) const {
  if (floor_.begun()) results.floor = floor_.result();
  results.others_cpus = others_.so_far();
}

}  // namespace lab
