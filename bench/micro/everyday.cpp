// The CPU that a steady trickle of work costs. Timers are the loop's own. Jobs and reads are
// started by a timerfd that the loop watches, as requests from outside would be.
#include <fcntl.h>
#include <sys/timerfd.h>

#include <array>

#include "base/descriptor.hpp"
#include "lab/scratch_file.hpp"
#include "micro/harness.hpp"

namespace bench {
namespace {

using tl::detail::Descriptor;

enum class Work : std::uint8_t { timer, offload, read };

constexpr std::size_t small_file_size = 2000;

/// What each subject is given: the work, its pulse, and the count of what was done.
struct Trickle {
  Trickle(Work kind, std::int64_t per_second) : work(kind), period(tl::Duration(1s) / per_second) {
    if (work == Work::timer) return;
    pulse = Descriptor(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK));
    const timespec length = tl::detail::to_timespec(period);
    const itimerspec setting{length, length};
    timerfd_settime(pulse.get(), 0, &setting, nullptr);
  }

  bool take_pulse() { return read(pulse.get(), &pulses, sizeof pulses) > 0; }

  /// A peer's job, which says whether it went right.
  [[nodiscard]] bool job() const {
    if (work == Work::offload) return true;
    const Descriptor opened(open(file.path().c_str(), O_RDONLY));
    std::array<char, 8192> buffer;
    std::size_t size = 0;
    for (ssize_t count = 0; (count = read(opened.get(), buffer.data(), buffer.size())) > 0;)
      size += static_cast<std::size_t>(count);
    return size == small_file_size;
  }

  void count(bool right) { ++(right ? done : wrong); }

  Work work;
  tl::Duration period;
  Descriptor pulse;
  std::uint64_t pulses = 0;
  tl::lab::ScratchFile file{std::string(small_file_size, 'x')};
  std::int64_t done = 0;
  std::int64_t wrong = 0;
};

struct TickloopTrickle : Tickloop {
  explicit TickloopTrickle(Trickle& trickle) {
    if (trickle.work == Work::timer) {
      loop.every(trickle.period, [&] { trickle.count(true); });
      return;
    }
    watch = loop.watch(trickle.pulse.get(), tl::Interest::read, [&] {
      if (!trickle.take_pulse()) return;
      if (trickle.work == Work::offload) {
        io.offload([] { return true; }).then([&](bool right) { trickle.count(right); });
      } else {
        io.read_file(trickle.file.path()).then([&](const std::string& text) {
          trickle.count(text.size() == small_file_size);
        });
      }
    });
  }
  void run_for(std::chrono::milliseconds length) { loop.run_for(length); }

  tl::Watch watch;
};

struct UvTrickle : peers::UvLoop {
  struct Job {
    uv_work_t request{};
    Trickle& trickle;
    bool right = false;
  };

  explicit UvTrickle(Trickle& trickle) {
    get()->data = &trickle;
    uv_timer_init(get(), &end);
    uv_timer_init(get(), &timer);
    if (trickle.work == Work::timer) {
      const auto period = static_cast<std::uint64_t>(trickle.period / 1ms);
      uv_timer_start(
          &timer, [](uv_timer_t* fired) { static_cast<Trickle*>(fired->loop->data)->count(true); },
          period, period);
      return;
    }
    uv_poll_init(get(), &poll, trickle.pulse.get());
    uv_poll_start(&poll, UV_READABLE, on_pulse);
  }
  ~UvTrickle() { close_handles(); }

  static void on_pulse(uv_poll_t* poll, int /*status*/, int /*events*/) {
    auto& trickle = *static_cast<Trickle*>(poll->loop->data);
    if (!trickle.take_pulse()) return;
    auto* job = new Job{.trickle = trickle};
    job->request.data = job;
    const auto work = [](uv_work_t* request) {
      auto& own = *static_cast<Job*>(request->data);
      own.right = own.trickle.job();
    };
    uv_queue_work(poll->loop, &job->request, work, [](uv_work_t* request, int /*status*/) {
      const std::unique_ptr<Job> own(static_cast<Job*>(request->data));
      own->trickle.count(own->right);
    });
  }

  void run_for(std::chrono::milliseconds length) {
    uv_update_time(get());
    uv_timer_start(
        &end, [](uv_timer_t* fired) { uv_stop(fired->loop); },
        static_cast<std::uint64_t>(length.count()), 0);
    uv_run(get(), UV_RUN_DEFAULT);
  }

  uv_timer_t end{};
  uv_timer_t timer{};
  uv_poll_t poll{};
};

struct AsioTrickle : Asio {
  explicit AsioTrickle(Trickle& load) : trickle(load) {
    if (trickle.work == Work::timer) {
      wait_for_timer();
    } else {
      source.assign(trickle.pulse.release());
      wait_for_pulse();
    }
  }

  void wait_for_timer() {
    timer.expires_at(timer.expiry() + trickle.period);
    timer.async_wait([this](std::error_code error) {
      trickle.count(!error);
      wait_for_timer();
    });
  }

  void wait_for_pulse() {
    source.async_read_some(asio::buffer(&trickle.pulses, sizeof trickle.pulses),
                           [this](std::error_code /*error*/, std::size_t /*size*/) {
                             asio::post(pool, [this] {
                               post([this, right = trickle.job()] { trickle.count(right); });
                             });
                             wait_for_pulse();
                           });
  }

  void run_for(std::chrono::milliseconds length) { context.run_for(length); }

  Trickle& trickle;
  asio::thread_pool pool{1};
  asio::steady_timer timer{context, std::chrono::steady_clock::now()};
  asio::posix::stream_descriptor source{context};
};

// A subject that falls behind does less work, so its CPU time is scaled to the whole rate.
template <class Subject>
void everyday(State& state, Work work, std::int64_t per_second) {
  Trickle trickle(work, per_second);
  Subject subject(trickle);
  subject.run_for(50ms);
  trickle.done = 0;
  std::int64_t cpu_ns = -process_cpu_ns();
  while (state.KeepRunning()) subject.run_for(per_second < 1000 ? 600ms : 300ms);
  cpu_ns += process_cpu_ns();
  if (trickle.done == 0 || trickle.wrong != 0)
    return state.SkipWithError("the work was not all done");
  state.counters["cpu_percent"] =
      static_cast<double>(cpu_ns * per_second) / static_cast<double>(trickle.done) / 1e7;
  state.SetItemsProcessed(trickle.done);
}

bool add_everyday(const std::string& name, Work work, std::initializer_list<std::int64_t> rates) {
  for (const std::int64_t rate : rates) {
    const auto add_subject = [&](const char* subject, auto body) {
      const std::string whole = "everyday_" + name + "_" + std::to_string(rate) + "/" + subject;
      benchmark::RegisterBenchmark(whole.c_str(), body, work, rate)->UseRealTime()->Iterations(1);
    };
    add_subject("tickloop", everyday<TickloopTrickle>);
    add_subject("asio", everyday<AsioTrickle>);
    // libuv's timers count whole milliseconds.
    if (work != Work::timer || rate <= 1000) add_subject("libuv", everyday<UvTrickle>);
  }
  return true;
}

const bool everyday_added = add_everyday("timer", Work::timer, {100, 1000, 10'000}) &&
                            add_everyday("offload", Work::offload, {100, 1000, 10'000}) &&
                            add_everyday("read", Work::read, {1000, 10'000});

}  // namespace
}  // namespace bench
