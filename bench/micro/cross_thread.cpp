// Posts from other threads, until they have run.
#include <concurrentqueue/concurrentqueue.h>

#include <array>
#include <barrier>
#include <thread>
#include <vector>

#include "micro/harness.hpp"

namespace bench {
namespace {

constexpr std::int64_t posts_per_batch = 400'000;

// Each has a `post` for any thread, a `run` that lasts until `stop`, and a `stop` for its own
// thread.

struct RemoteTickloop : Tickloop {
  template <class F>
  void post(F&& task) {
    sender.post(std::forward<F>(task));
  }
  void stop() { loop.stop(); }

  tl::Sender sender = loop.sender();
};

struct RemoteAsio : Asio {
  void stop() { context.stop(); }

  asio::executor_work_guard<asio::io_context::executor_type> guard{context.get_executor()};
};

/// moodycamel's queue, emptied in bulk by a thread that never sleeps.
struct BareQueue {
  template <class F>
  void post(F&& task) {
    queue.enqueue(std::forward<F>(task));
  }
  void stop() { stopped = true; }
  void run() {
    for (stopped = false; !stopped;) {
      const std::size_t count = queue.try_dequeue_bulk(batch.begin(), batch.size());
      for (std::size_t index = 0; index < count; ++index) batch[index]();
      if (count < batch.size()) std::this_thread::yield();
    }
  }

  moodycamel::ConcurrentQueue<std::function<void()>> queue;
  alignas(128) std::array<std::function<void()>, 256> batch;
  bool stopped = false;
};

template <class Subject, int Producers>
void cross_thread(State& state) {
  Subject subject;
  alignas(128) std::array<std::int64_t, 16> done{};  // Shares no cache line with the producers.
  std::barrier start(Producers + 1);
  std::atomic<bool> over = false;
  std::vector<std::jthread> producers(Producers);
  for (std::jthread& producer : producers) {
    producer = std::jthread([&] {
      const auto task = [&subject, &done] {
        if (++done[0] == posts_per_batch) subject.stop();
      };
      for (start.arrive_and_wait(); !over; start.arrive_and_wait()) {
        for (std::int64_t count = 0; count < posts_per_batch / Producers; ++count)
          subject.post(task);
      }
    });
  }
  measure(state, posts_per_batch, [&] {
    done[0] = 0;
    if constexpr (requires { subject.loop; })
      subject.loop.run_once();  // Undoes `stop` for the senders.
    start.arrive_and_wait();
    subject.run();
    return done[0];
  });
  over = true;
  start.arrive_and_wait();
}

template <int Producers>
bool add_cross_thread() {
  const std::string workload = "cross_thread_" + std::to_string(Producers);
  return add(workload + "/tickloop", cross_thread<RemoteTickloop, Producers>) &&
         add(workload + "/libuv", cross_thread<peers::UvQueue, Producers>) &&
         add(workload + "/asio", cross_thread<RemoteAsio, Producers>) &&
         add(workload + "/floor", cross_thread<BareQueue, Producers>);
}

const bool cross_thread_added = add_cross_thread<1>() && add_cross_thread<4>();

}  // namespace
}  // namespace bench
