#include "lab/stress/stress.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <list>
#include <thread>

#include "lab/choices.hpp"
#include "lab/cpu_time.hpp"
#include "lab/session.hpp"
#include "lab/stress/generators.hpp"

namespace lab {
namespace {

int busy_threads(const StressOptions& options) {
  int threads = 1;
  for (const std::string& source : options.sources) {
    if (source != "timers")
      threads += source == "threads" ? static_cast<int>(options.producers) : 1;
  }
  return threads;
}

void add_offer(StressRun& run, const Offer& offer) {
  run.offered += offer.offered;
  run.rejected += offer.rejected;
  run.generator_lag_ns.merge(offer.lag_ns);
}

bool meets(const StressRun& run, tl::Duration limit) {
  const bool kept_up = run.offered_per_s >= run.options.rate_per_s * 0.9;
  return kept_up && run.rejected + run.still_queued == 0 &&
         run.latency_ns.percentile(99) <= limit.count();
}

}  // namespace

StressRun run_stress(const StressOptions& options, tl::Clock clock) {
  show_progress(fmt::format("{} at {}", options.subject, options.describe_rate()));
  const bool has_threads = std::ranges::count(options.sources, "threads") != 0;
  const std::size_t producer_count = has_threads ? static_cast<std::size_t>(options.producers) : 0;
  const std::size_t streams = producer_count + options.sources.size() - (has_threads ? 1 : 0);

  StressRun run{.options = options, .threads = busy_threads(options)};
  tl::Loop loop({.profile = profiles.at(options.profile),
                 .clock = clock,
                 .wait = ways_of_waiting.at(options.wait),
                 .inbox_capacity = static_cast<std::size_t>(options.capacity)});
  tl::Io io(loop);
  Tally tally(run, streams, clock == tl::Clock::simulated ? &loop : nullptr);
  const auto subject = options.subject == "tickloop" ? make_tickloop_subject(loop, tally)
                                                     : make_peer_subject(options, tally);
  const auto schedule = [&](std::size_t stream) {
    return Schedule(options, stream, streams, tally.start());
  };

  std::list<LoopGenerator> generators;
  for (const std::string& source : options.sources) {
    const std::size_t stream = producer_count + generators.size();
    if (source != "threads")
      generators.emplace_back(loop, io, options, source, schedule(stream), stream, tally);
  }
  std::int64_t cpu_ns = -process_cpu_ns();
  std::vector<Offer> offers(producer_count);
  {
    std::atomic<std::size_t> producing = producer_count;
    std::vector<std::jthread> producers;
    for (std::size_t stream = 0; stream < producer_count; ++stream) {
      producers.emplace_back([&, stream, plan = schedule(stream), end = tally.end()] {
        offers[stream] = produce(options, plan, stream, end, *subject);
        if (--producing == 0) subject->finish();
      });
    }
    if (producer_count == 0) subject->finish();
    const tl::detail::OnExit release_producers([&loop] { loop.stop(); });
    subject->run();
  }
  cpu_ns += process_cpu_ns();

  for (const LoopGenerator& generator : generators) add_offer(run, generator.offer());
  for (const Offer& offer : offers) {
    add_offer(run, offer);
    cpu_ns -= offer.thread_cpu_ns;
  }
  const tl::TimePoint end = interrupted() ? std::min(tally.now(), tally.end()) : tally.end();
  const auto seconds_until = [&](tl::TimePoint time) {
    return std::max(std::chrono::duration<double>(time - tally.start()).count(), 1e-9);
  };
  run.elapsed_ns = (std::max(end, tally.last_completion()) - tally.start()).count();
  run.offered_per_s = static_cast<double>(run.offered) / seconds_until(end);
  run.achieved_per_s =
      static_cast<double>(run.completed) / seconds_until(std::max(end, tally.last_completion()));
  run.cpu_ns_per_task = static_cast<double>(std::max<std::int64_t>(cpu_ns, 0)) /
                        static_cast<double>(std::max<std::uint64_t>(run.completed, 1));
  return run;
}

void run_sweep(StressOptions options, tl::Duration limit, Results& results) {
  constexpr double lowest_rate = 100;
  constexpr double highest_rate = 1e9;
  constexpr double close_enough = 1.15;
  double passed = 0;
  double failed = 0;
  while (!interrupted() && (passed == 0 || failed == 0 || failed > passed * close_enough)) {
    // One hiccup of the machine must not end the search, so a failure is tried again.
    bool met = false;
    for (int attempt = 0; attempt < 2 && !met && !interrupted(); ++attempt) {
      met = meets(results.stress.emplace_back(run_stress(options)), limit) && !interrupted();
    }
    (met ? passed : failed) = options.rate_per_s;
    options.rate_per_s = std::round(failed == 0   ? passed * 4
                                    : passed == 0 ? failed / 4
                                                  : std::sqrt(passed * failed));
    if (options.rate_per_s < lowest_rate || options.rate_per_s > highest_rate) break;
  }
  results.sweeps.push_back({options.subject, limit.count(), passed});
}

}  // namespace lab
