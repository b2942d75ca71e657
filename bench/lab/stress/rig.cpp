#include "lab/stress/rig.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <cmath>
#include <list>
#include <thread>

#include "lab/choices.hpp"
#include "lab/cpu_time.hpp"
#include "lab/results/statistics.hpp"
#include "lab/session.hpp"

namespace tickloop::lab {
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

SliceOutcome Measurement::add_windows(const std::vector<WindowTally>& windows,
                                      tl::Duration length) {
  constexpr std::size_t most = 1000;
  SliceOutcome outcome;
  std::vector<double> medians;
  std::vector<double> tails;
  std::vector<double> raw_tails;
  std::chrono::duration<double, std::milli> at = planned_time_;
  for (const auto& [latency, raw] : windows) {
    const double at_ms =
        std::exchange(at, at + length / static_cast<double>(windows.size())).count();
    if (latency.count() == 0) continue;
    const Window window{
        at_ms,         latency.count(),   latency.percentile(50), latency.percentile(99),
        latency.max(), raw.percentile(99)};
    outcome.latency_ns.merge(latency);
    run_.uncorrected_ns.merge(raw);
    medians.push_back(static_cast<double>(window.p50_ns));
    tails.push_back(static_cast<double>(window.p99_ns));
    raw_tails.push_back(static_cast<double>(window.raw_p99_ns));
    if (windows_.size() == most) continue;  // Only the floor of a long session gets so far.
    run_.windows.push_back(window);
    windows_.push_back(latency);
  }
  run_.latency_ns.merge(outcome.latency_ns);
  outcome.figures = {0, median_of(medians).value, median_of(tails).value};
  outcome.generator_was_late = is_mostly_lag(outcome.figures.p99_ns, median_of(raw_tails).value);
  return outcome;
}

StressRun Measurement::result() const {
  constexpr std::size_t most_slices = 1000;
  StressRun run = run_;
  run.slices.resize(std::min(run.slices.size(), most_slices));
  run.offered_per_s = per_second(run.offered, offering_time_);
  run.achieved_per_s = per_second(run.completed, tl::Duration(run.elapsed_ns));
  run.cpu_ns_per_task = static_cast<double>(std::max<std::int64_t>(cpu_ns_, 0)) /
                        static_cast<double>(std::max<std::uint64_t>(run.completed, 1));
  run.working_share = static_cast<double>(working_time_.count()) /
                      static_cast<double>(std::max<std::int64_t>(run.elapsed_ns, 1));
  for (const double percent : shown_percentiles) {
    if (supported_percentile(run.latency_ns, percent))
      run.intervals_ns[fmt::format("p{}", percent)] =
          percentile_interval(run.latency_ns, windows_, percent);
  }
  return run;
}

Rig::Rig(Catalogue catalogue, const StressOptions& options, bool pin, tl::Clock clock)
    : catalogue_(std::move(catalogue)),
      pin_(pin),
      loop_({.profile = profiles.at(options.profile),
             .clock = clock,
             .wait = ways_of_waiting.at(options.wait),
             // The lab limits every subject alike, so the inbox's own limits must not come first.
             .inbox_capacity = static_cast<std::size_t>(options.capacity + options.producers) * 4}),
      floor_({.subject = "floor", .rate_per_s = 10'000, .duration_ns = 1'000'000'000}) {}

const detail::AnyQueue& Rig::queue_for(const StressOptions& options) {
  detail::AnyQueue& queue = queues_[options.subject];
  if (queue.object) return queue;
  const Setup setup{static_cast<std::size_t>(options.capacity), producer_count(options), loop_};
  return queue = or_abandon(options.subject, "the constructor", [&] {
           return catalogue_.subject_named(options.subject)
               .make(setup, task_size_index(options.payload_bytes));
         });
}

std::vector<Offer> Rig::run_producers(Measurement& measurement, Tally& tally) {
  const StressOptions& options = measurement.options();
  std::vector<Offer> offers(producer_count(options));
  std::optional<Conduit> conduit;
  if (!offers.empty())
    conduit.emplace(options, queue_for(options), catalogue_.workload_named(options.workload),
                    tally);
  const bool shares_cpu = offers.size() >= cpus_.size();
  // A producer on the consumer's CPU would wait for milliseconds whenever the consumer is busy.
  const bool pin = pin_ || (shares_cpu && options.sources.size() == 1);
  std::vector<std::jthread> producers;
  // Producers that have started end only when the consumer has run.
  or_abandon(options.subject, "starting the producers", [&] {
    for (std::size_t stream = 0; stream < offers.size(); ++stream) {
      // A thread inherits its CPU from the one that starts it.
      if (pin) run_only_on({cpus_[cpus_.size() > 1 ? 1 + stream % (cpus_.size() - 1) : 0]});
      producers.emplace_back([&, stream, end = tally.end()] {
        offers[stream] =
            produce(options, measurement.schedules_[stream], stream, end, *conduit, shares_cpu);
      });
    }
    if (pin) run_only_on({cpus_[0]});
  });
  if (conduit) {
    conduit->consume();
  } else {
    loop_.run();
  }
  producers.clear();
  if (pin) run_only_on(cpus_);
  return offers;
}

SliceOutcome Rig::run_slice(Measurement& measurement, tl::Duration length) {
  StressRun& run = measurement.run_;
  const StressOptions& options = run.options;
  show_progress(fmt::format("{:3.0f}%  {} at {}",
                            100 * std::lerp(progress.from, progress.to, progress.share),
                            options.subject, options.describe_rate()));
  if (producer_count(options) != 0) queue_for(options);  // Before the slice's clock starts.

  const std::uint64_t completed_before = run.completed;
  const auto windows =
      static_cast<std::size_t>(std::max<std::int64_t>(length / measurement.window_, 1));
  Tally tally(run, length, windows, measurement.schedules_.size(),
              loop_.options().clock == tl::Clock::simulated ? &loop_ : nullptr);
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
  std::vector<Offer> offers = run_producers(measurement, tally);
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
  SliceOutcome outcome = measurement.add_windows(tally.windows(), length);
  outcome.figures.achieved_per_s = per_second(run.completed - completed_before, elapsed);
  run.slices.push_back(outcome.figures);
  run.elapsed_ns += elapsed.count();
  measurement.offering_time_ += end - tally.start();
  measurement.planned_time_ += length;
  measurement.working_time_ += tally.working_time();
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
  // A queue that blocks its producers makes them late too.
  if (tally.working_time() > elapsed * 4 / 5) outcome.generator_was_late = false;
  outcome.rejected = all.rejected != 0;
  outcome.sound = run.sound();
  return outcome;
}

void Rig::describe_machine(Results& results) const {
  if (floor_.begun()) results.floor = floor_.result();
  results.others_cpus = others_.so_far();
}

}  // namespace tickloop::lab
