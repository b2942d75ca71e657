// Tasks that the loop posts to itself.
#include <sys/socket.h>

#include <array>
#include <functional>
#include <vector>

#include "base/descriptor.hpp"
#include "micro/harness.hpp"

namespace bench {
namespace {

constexpr std::int64_t chain_length = 10'000;
constexpr std::int64_t burst_size = 1000;

template <class Subject>
struct ChainLink {
  Subject* subject;
  std::int64_t* done;

  void operator()() const {
    if (++*done < chain_length) subject->post(*this);
  }
};

template <class Subject>
void chain_on(State& state, Subject& subject) {
  measure(state, chain_length, [&] {
    std::int64_t done = 0;
    subject.post(ChainLink<Subject>{&subject, &done});
    subject.run();
    return done;
  });
}

template <class Subject>
void task_chain(State& state) {
  Subject subject;
  chain_on(state, subject);
}

template <tl::Profile Profile>
struct TickloopAs : Tickloop {
  TickloopAs() : Tickloop({.profile = Profile}) {}
};

struct TickloopWithTimer : Tickloop {
  TickloopWithTimer() {
    loop.unref(loop.after(1h, [] {}));
  }
};

struct AsioWithTimer : Asio {
  AsioWithTimer() {
    timer.async_wait([](std::error_code /*error*/) {});
  }
  void run() { context.poll(); }

  asio::steady_timer timer{context, 1h};
};

/// Two connected sockets, on which nothing is sent.
struct QuietSockets {
  QuietSockets() {
    std::array<int, 2> ends{};
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data());
    near = tl::detail::Descriptor(ends[0]);
    far = tl::detail::Descriptor(ends[1]);
  }

  tl::detail::Descriptor near;
  tl::detail::Descriptor far;
};

template <tl::Profile Profile, bool Immediates = false>
struct TickloopServer : QuietSockets, TickloopAs<Profile> {
  TickloopServer() {
    this->loop.unref(this->loop.after(1h, [] {}));
    watch.unref();
  }

  template <class F>
  void post(F&& task) {
    if constexpr (Immediates) {
      this->loop.set_immediate(std::forward<F>(task));
    } else {
      this->loop.post(std::forward<F>(task));
    }
  }

  tl::Watch watch = this->loop.watch(near.get(), tl::Interest::read, [] {});
};

struct AsioServer : QuietSockets, AsioWithTimer {
  AsioServer() {
    socket.async_wait(asio::posix::descriptor_base::wait_read, [](std::error_code /*error*/) {});
  }

  asio::posix::stream_descriptor socket{context, near.release()};
};

struct Monitored : Tickloop {
  tl::Monitor monitor{loop, {.on_report = [](const tl::Report& /*report*/) {}}};
};

/// libuv's quickest way to run a task on the next turn: an idle handle, with no lock or wake-up.
struct UvIdle : peers::UvLoop {
  UvIdle() {
    idle.data = this;
    uv_idle_init(get(), &idle);
  }
  ~UvIdle() { close_handles(); }

  template <class F>
  void post(F&& task) {
    next = std::forward<F>(task);
    uv_idle_start(&idle, [](uv_idle_t* handle) {
      auto& self = *static_cast<UvIdle*>(handle->data);
      std::exchange(self.next, nullptr)();
      if (!self.next) uv_idle_stop(handle);
    });
  }

  uv_idle_t idle{};
  std::function<void()> next;
};

struct UvIdleWithTimer : UvIdle {
  UvIdleWithTimer() {
    uv_timer_init(get(), &timer);
    uv_timer_start(&timer, [](uv_timer_t* /*timer*/) {}, 3'600'000, 0);
    uv_unref(peers::as_handle(timer));
  }
  ~UvIdleWithTimer() { close_handles(); }

  uv_timer_t timer{};
};

/// A vector of functions, and no loop.
struct BareVector {
  template <class F>
  void post(F&& task) {
    queued.emplace_back(std::forward<F>(task));
  }
  void run() {
    for (; !queued.empty(); running.clear()) {
      running.swap(queued);
      for (const auto& task : running) task();
    }
  }

  std::vector<std::function<void()>> queued;
  std::vector<std::function<void()>> running;
};

struct UvAsync : peers::UvQueue {
  void run() { uv_run(get(), UV_RUN_ONCE); }
};

template <class Subject, std::int64_t Size = burst_size>
void task_burst(State& state) {
  Subject subject;
  measure(state, Size, [&] {
    std::int64_t done = 0;
    for (std::int64_t count = 0; count < Size; ++count) subject.post([&done] { ++done; });
    subject.run();
    return done;
  });
}

template <std::int64_t Size>
bool add_queued_tasks(const std::string& workload) {
  return add(workload + "/tickloop", task_burst<Tickloop, Size>) &&
         add(workload + "/libuv", task_burst<UvAsync, Size>) &&
         add(workload + "/asio", task_burst<Asio, Size>) &&
         add(workload + "/floor", task_burst<BareVector, Size>);
}

const bool tasks_added =
    add("task_chain/tickloop", task_chain<Tickloop>) &&
    add("task_chain/tickloop_node", task_chain<TickloopAs<tl::Profile::node>>) &&
    add("task_chain/tickloop_monitor", task_chain<Monitored>) &&
    add("task_burst/tickloop_monitor", task_burst<Monitored>) &&
    add("task_chain/libuv", task_chain<UvIdle>) && add("task_chain/asio", task_chain<Asio>) &&
    add("task_chain/floor", task_chain<BareVector>) &&
    add("task_chain_with_timer/tickloop", task_chain<TickloopWithTimer>) &&
    add("task_chain_with_timer/libuv", task_chain<UvIdleWithTimer>) &&
    add("task_chain_with_timer/asio", task_chain<AsioWithTimer>) &&
    add("task_chain_with_socket/tickloop", task_chain<TickloopServer<tl::Profile::browser>>) &&
    add("task_chain_with_socket/tickloop_node", task_chain<TickloopServer<tl::Profile::node>>) &&
    add("task_chain_with_socket/tickloop_node_immediates",
        task_chain<TickloopServer<tl::Profile::node, true>>) &&
    add("task_chain_with_socket/asio", task_chain<AsioServer>) &&
    add_queued_tasks<burst_size>("task_burst") && add_queued_tasks<100'000>("task_burst_100k") &&
    add_queued_tasks<1'000'000>("task_burst_1m");

}  // namespace
}  // namespace bench
