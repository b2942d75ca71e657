#include "lab/starve/accuracy.hpp"

#include <fmt/format.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <algorithm>
#include <future>
#include <list>
#include <thread>
#include <tickloop/tickloop.hpp>

#include "base/descriptor.hpp"
#include "lab/output.hpp"
#include "lab/results/text.hpp"
#include "lab/session.hpp"
#include "lab/stress/cpus.hpp"
#include "lab/stress/tally.hpp"

namespace tickloop::lab {
namespace {

using namespace std::chrono_literals;
using tl::Cause;

/// One run: a loop with a Monitor that samples stacks, healthy load, and at most one stall.
class Trial {
 public:
  Trial(Cause cause, std::uint64_t seed) : random_(seed), loop_({.profile = pick_profile(cause)}) {}

  Diagnosis run(Cause cause) {
    return run(
        cause, [&](tl::Duration length) { plant(cause, length); },
        [this](const tl::Report& report) {
          return tl::to_string(report.culprit ? report.culprit->site : tl::Site()) ==
                 tl::to_string(culprit_);
        });
  }

  Diagnosis run(const GuiltyLine::Row& row) {
    GuiltyLine line(row.kind, random_);
    return run(
        row.cause, [&](tl::Duration length) { loop_.run_until(line.handle_request(length)); },
        [&](const tl::Report& report) { return line.is_named_by(report); });
  }

 private:
  Diagnosis run(Cause cause, const std::function<void(tl::Duration)>& plant_stall,
                const std::function<bool(const tl::Report&)>& names_the_line) {
    add_healthy_load();
    const tl::Duration length = between(100ms, 160ms);
    loop_.run_for(between(20ms, 50ms));
    const tl::TimePoint end = loop_.now() + length;
    plant_stall(length);
    loop_.run_for(std::max<tl::Duration>(end + 40ms - loop_.now(), 20ms));

    Diagnosis diagnosis{monitor_.snapshot().reports};
    const auto longest = std::ranges::max_element(diagnosis.reports, {}, &tl::Report::delay);
    if (longest == diagnosis.reports.end()) return {{}, cause == Cause::unknown};
    diagnosis.right =
        cause != Cause::unknown && longest->cause == cause && names_the_line(*longest);
    return diagnosis;
  }

  tl::Profile pick_profile(Cause cause) {
    // Only a browser's priorities are strict.
    return cause == Cause::higher_priority ? tl::Profile::browser
                                           : static_cast<tl::Profile>(random_.below(3));
  }

  tl::Duration between(tl::Duration low, tl::Duration high) {
    return low + tl::Duration(random_.below(static_cast<std::uint64_t>((high - low).count())));
  }

  void add_healthy_load() {
    // These two are always there, as victims.
    loop_.every(between(3ms, 8ms), [this] { loop_.post([] {}); });
    loop_.every(between(3ms, 8ms),
                [this] { io_.offload([work = between(10us, 300us)] { spin_for(work); }); });
    const auto sometimes = [this](tl::Duration period, auto work) {
      if (random_.chance(0.6)) loop_.every(between(period / 2, period * 2), work);
    };
    sometimes(4ms, [this] { tl::label("tick"), spin_for(between(20us, 400us)); });
    sometimes(16ms,
              [this] { loop_.request_animation_frame([this] { spin_for(between(500us, 3ms)); }); });
    sometimes(20ms, [this] {
      for (int count = 0; count < 200; ++count) loop_.post([] { spin_for(3us); });
    });
    sometimes(10ms, []() -> tl::Promise<void> {
      for (int count = 0; count < 200; ++count) co_await tl::ready();
    });
    sometimes(10ms, [this] { std::ignore = io_.read_file("/proc/self/stat"); });
    sometimes(40ms, [this] {
      loop_.request_idle_callback(
          [](tl::IdleDeadline deadline) { spin_for(deadline.time_remaining()); });
    });
    if (random_.chance(0.6)) add_outside_requests();
  }

  void add_outside_requests() {
    watch_ = loop_.watch(event_.get(), tl::Interest::read, [this] {
      eventfd_t count = 0;
      eventfd_read(event_.get(), &count);
    });
    threads_.emplace_back([this, sender = loop_.weak_sender()](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(2ms)) {
        sender.post([] { spin_for(20us); });
        eventfd_write(event_.get(), 1);
      }
    });
  }

  /// Marks the calling line as the one that a report must name.
  tl::Site culprit(tl::Site site = tl::Site::current()) { return culprit_ = site; }

  void plant(Cause cause, tl::Duration length) {
    const tl::Duration step = between(5us, 200us);
    // Schedules a step, which schedules the next until the time is up.
    const auto chain = [&, end = loop_.now() +
                                 length](std::function<void(std::function<void()>)> schedule) {
      link_ = [=, this] {
        spin_for(step);
        if (loop_.now() < end) schedule(link_);
      };
      loop_.post([=, this] { schedule(link_); });
    };
    switch (cause) {
      case Cause::long_callback:
        // Among short ones from the same line, or after an await.
        if (random_.chance(0.5)) {
          for (int index = 0; index < 21; ++index)
            loop_.post([=] { spin_for(index == 10 ? length : step); }, culprit());
        } else {
          tl::sleep_for(1ms).then([=] { spin_for(length); }, culprit());
        }
        break;
      case Cause::blocking_call:
        loop_.set_timeout([=] { std::this_thread::sleep_for(length); }, 1ms, culprit());
        break;
      case Cause::microtask_chain:
        chain([this](auto link) { loop_.queue_microtask(link, culprit()); });
        break;
      case Cause::tick_chain:
        chain([this](auto link) { loop_.next_tick(link, culprit()); });
        break;
      case Cause::task_flood:
        loop_.post([=, this] {
          for (auto left = length / step; left > 0; --left)
            loop_.post([=] { spin_for(step); }, culprit());
        });
        break;
      case Cause::higher_priority:
        chain([this](auto link) { loop_.post(link, tl::Priority::user_blocking, culprit()); });
        break;
      case Cause::full_pool_lane:
        io_.offload([=] { std::this_thread::sleep_for(length); }, culprit());
        break;
      case Cause::host_not_stepping:
        std::this_thread::sleep_for(length);
        loop_.run_for(5ms, tl::WhenIdle::wait, culprit());
        break;
      case Cause::os_not_running:
        crowd_out(length);
        break;
      case Cause::descriptor_shortage:  // It is reported where it happens, and not inferred.
      case Cause::page_faults:          // See `GuiltyLine`.
      case Cause::unknown:
        break;
    }
    // The backlog of a flood outlasts the run, if the healthy load stretches it.
    loop_.run_until(tl::post_task([] {}));
  }

  /// Has two other threads take this one's only CPU.
  void crowd_out(tl::Duration length) {
    run_only_on({static_cast<std::size_t>(sched_getcpu())});
    for (int count = 0; count < 2; ++count) {
      threads_.emplace_back([start = loop_.now() + 5ms, length] {
        std::this_thread::sleep_until(start);
        spin_for(length);
      });
    }
    const sched_param none{};
    sched_setscheduler(0, SCHED_IDLE, &none);
  }

  tl::Random random_;
  tl::Loop loop_;
  tl::Io io_{loop_, tl::WorkerPool({.cpu_threads = 1})};
  tl::Monitor monitor_{
      loop_, {.on_report = [](const tl::Report& /*report*/) {}, .stacks = tl::stack_sampler()}};
  tl::Site culprit_;
  std::function<void()> link_;
  tl::detail::Descriptor event_{eventfd(0, EFD_NONBLOCK)};
  tl::Watch watch_;
  std::list<std::jthread> threads_;
};

}  // namespace

Diagnosis diagnose_planted(Cause cause, std::uint64_t seed) {
  // On a thread of its own, since a priority cannot be raised again.
  return std::async(std::launch::async, [=] { return Trial(cause, seed).run(cause); }).get();
}

Diagnosis diagnose_planted(const GuiltyLine::Row& row, std::uint64_t seed) {
  return Trial(row.cause, seed).run(row);
}

int accuracy_command(std::int64_t trials, std::uint64_t seed) {
  Table table{{"planted", "trials", "right"}};
  std::string misses;
  std::int64_t stalls = 0;
  std::int64_t wrong = 0;
  const OthersLoad others(allowed_cpus());
  const auto stacks = tl::stack_sampler();  // So that all trials share the debug information.
  // Returns how many trials were done, and how many of them were wrong.
  const auto try_all = [&](const std::string& name, const auto& planted) {
    std::int64_t done = 0;
    std::int64_t right = 0;
    for (; done < trials && !interrupted(); ++done, ++seed) {
      show_progress(fmt::format("{}, seed {}", name, seed));
      const Diagnosis diagnosis = diagnose_planted(planted, seed);
      right += diagnosis.right ? 1 : 0;
      if (diagnosis.right) continue;
      const auto longest = std::ranges::max_element(diagnosis.reports, {}, &tl::Report::delay);
      misses += fmt::format("{}, seed {}: {}\n", name, seed,
                            diagnosis.reports.empty() ? "no report" : to_string(*longest));
    }
    if (done != 0) table.push_back({name, std::to_string(done), std::to_string(right)});
    return std::pair(done, done - right);
  };
  const auto count = [&](std::pair<std::int64_t, std::int64_t> result) {
    stalls += result.first;
    wrong += result.second;
  };
  const bool false_alarm = try_all("nothing", Cause::unknown).second != 0;
  for (int number = 1; number <= static_cast<int>(Cause::os_not_running); ++number) {
    const auto cause = static_cast<Cause>(number);
    count(try_all(std::string(to_string(cause)), cause));
  }
  for (const GuiltyLine::Row& row : GuiltyLine::rows)
    count(try_all("the line of " + std::string(row.name), row));
  const std::string summary = fmt::format(
      "The cause and the line were right for {} of {} stalls. Other programs used {:.1f} cores.\n",
      stalls - wrong, stalls, others.so_far());
  if (!Output().finish(summary + to_text(table) + misses)) return 2;
  if (interrupted()) return 130;
  return false_alarm || wrong * 100 > stalls ? 1 : 0;
}

}  // namespace tickloop::lab
