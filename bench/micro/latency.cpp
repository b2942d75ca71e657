// How late things are on a loop that is mostly asleep, and the CPU that it uses meanwhile.
#include <atomic>
#include <thread>

#include "base/atomics.hpp"
#include "micro/harness.hpp"

namespace bench {
namespace {

using SteadyClock = std::chrono::steady_clock;

constexpr std::int64_t samples = 200;

/// `run` fills in the delays, and gives the CPU time that is not the subject's.
template <class F>
void measure_delays(State& state, const F& run) {
  std::vector<tl::Duration> delays;
  delays.reserve(samples);
  const tl::TimePoint start = SteadyClock::now();
  std::int64_t cpu_ns = -process_cpu_ns();
  while (state.KeepRunningBatch(samples)) cpu_ns -= run(delays);
  cpu_ns += process_cpu_ns();
  if (delays.size() != samples) return state.SkipWithError("the work was not all done");
  std::ranges::sort(delays);
  state.counters["min_ns"] = static_cast<double>(delays.front().count());
  state.counters["p50_ns"] = static_cast<double>(delays[samples / 2].count());
  state.counters["p99_ns"] = static_cast<double>(delays[samples * 99 / 100 - 1].count());
  state.counters["cpu_percent"] =
      100 * static_cast<double>(cpu_ns) / static_cast<double>((SteadyClock::now() - start).count());
  state.SetItemsProcessed(state.iterations());
}

/// A futex, and room for one task.
struct BareFutex {
  void post(std::function<void()> posted) {
    while (full.load() != 0) std::this_thread::yield();
    task = std::move(posted);
    full.store(1);
    tl::detail::futex_wake(full, 1);
  }
  void stop() { stopped = true; }
  void run() {
    for (; !stopped; full.store(0)) {
      while (full.load() == 0) tl::detail::futex_wait(full, 0, tl::detail::never);
      task();
    }
  }

  std::atomic<std::uint32_t> full{0};
  std::function<void()> task;
  bool stopped = false;
};

/// A thousand posts a second.
template <class Subject>
void wake(State& state) {
  Subject subject;
  measure_delays(state, [&](std::vector<tl::Duration>& delays) {
    std::int64_t producer_cpu_ns = 0;
    std::jthread producer([&] {
      for (std::int64_t count = 0; count < samples; ++count) {
        std::this_thread::sleep_for(1ms);
        subject.post(
            [&delays, sent = SteadyClock::now()] { delays.push_back(SteadyClock::now() - sent); });
      }
      subject.post([&] { subject.stop(); });
      producer_cpu_ns = thread_cpu_ns();
    });
    subject.run();
    producer.join();
    return producer_cpu_ns;
  });
}

// Each of these waits for one timer of 2 ms, and calls back from it.

template <tl::Wait Way>
struct TickloopTimer : Tickloop {
  TickloopTimer() : Tickloop({.wait = Way}) {}
  void set(const std::function<void()>& callback) {
    loop.after(2ms, [&callback] { callback(); });
  }
};

struct AsioTimer : Asio {
  void set(const std::function<void()>& callback) {
    timer.expires_after(2ms);
    timer.async_wait([&callback](std::error_code /*error*/) { callback(); });
  }

  asio::steady_timer timer{context};
};

struct UvTimer : peers::UvLoop {
  UvTimer() { uv_timer_init(get(), &timer); }
  ~UvTimer() { close_handles(); }
  void set(std::function<void()>& callback) {
    timer.data = &callback;
    uv_update_time(get());
    uv_timer_start(
        &timer, [](uv_timer_t* fired) { (*static_cast<std::function<void()>*>(fired->data))(); }, 2,
        0);
  }

  uv_timer_t timer{};
};

template <class Subject>
void timer_lateness(State& state) {
  Subject subject;
  measure_delays(state, [&](std::vector<tl::Duration>& delays) {
    tl::TimePoint due = tl::detail::never;
    std::function<void()> fired = [&] {
      if (due != tl::detail::never) delays.push_back(SteadyClock::now() - due);
      if (delays.size() == samples) return;
      due = SteadyClock::now() + 2ms;
      subject.set(fired);
    };
    fired();
    subject.run();
    return 0;
  });
}

bool add_delays(const char* name, void (*body)(State&)) {
  benchmark::RegisterBenchmark(name, body)->UseRealTime()->Iterations(samples);
  return true;
}

const bool latency_added =
    add_delays("wake/tickloop", wake<RemoteTickloop>) &&
    add_delays("wake/libuv", wake<peers::UvQueue>) && add_delays("wake/asio", wake<RemoteAsio>) &&
    add_delays("wake/floor", wake<BareFutex>) &&
    add_delays("timer_lateness/tickloop", timer_lateness<TickloopTimer<tl::Wait::balanced>>) &&
    add_delays("timer_lateness/tickloop_precise",
               timer_lateness<TickloopTimer<tl::Wait::precise>>) &&
    add_delays("timer_lateness/libuv", timer_lateness<UvTimer>) &&
    add_delays("timer_lateness/asio", timer_lateness<AsioTimer>);

}  // namespace
}  // namespace bench
