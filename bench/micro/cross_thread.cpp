// Posts from other threads, until they have run.
#include <concurrentqueue.h>

#include <array>
#include <barrier>
#include <latch>
#include <thread>
#include <vector>

#include "micro/harness.hpp"

namespace bench {
namespace {

constexpr std::int64_t posts_per_batch = 400'000;

/// moodycamel's queue, emptied in bulk by a thread that never sleeps.
struct BareQueue {
  /// For one thread.
  struct Producer {
    template <class F>
    void post(F&& task) {
      queue.enqueue(token, std::forward<F>(task));
    }

    moodycamel::ConcurrentQueue<std::function<void()>>& queue;
    moodycamel::ProducerToken token{queue};
  };

  void stop() { stopped = true; }
  void run() {
    for (stopped = false; !stopped;) {
      const std::size_t count = queue.try_dequeue_bulk(batch.begin(), batch.size());
      for (std::size_t index = 0; index < count; ++index) {
        batch[index]();
        batch[index] = nullptr;
      }
      if (count < batch.size()) std::this_thread::yield();
    }
  }

  moodycamel::ConcurrentQueue<std::function<void()>> queue;
  alignas(128) std::array<std::function<void()>, 256> batch;
  bool stopped = false;
};

template <class Subject>
Subject& producer_for(Subject& subject) {
  return subject;
}
BareQueue::Producer producer_for(BareQueue& subject) { return {subject.queue}; }

/// Each task captures `Bytes`.
template <class Subject, int Producers, std::size_t Bytes>
void cross_thread(State& state) {
  Subject subject;
  // It shares no cache line with the producers.
  struct alignas(128) {
    Subject& subject;
    std::int64_t done = 0;
    std::int64_t sum = 0;
  } tally{subject};
  constexpr std::int64_t each = posts_per_batch / Producers;
  std::barrier start(Producers + 1);
  std::atomic<bool> over = false;
  std::vector<std::jthread> producers(Producers);
  for (std::jthread& producer : producers) {
    producer = std::jthread([&] {
      auto&& door = producer_for(subject);
      for (start.arrive_and_wait(); !over; start.arrive_and_wait()) {
        for (std::int64_t count = 0; count < each; ++count) {
          std::array<std::int64_t, Bytes / 8 - 1> payload;
          payload.fill(count);
          door.post([&tally, payload] {
            tally.sum += payload.front() + payload.back();
            if (++tally.done == posts_per_batch) tally.subject.stop();
          });
        }
      }
    });
  }
  measure(state, posts_per_batch, [&] {
    tally.done = tally.sum = 0;
    if constexpr (requires { subject.loop; })
      subject.loop.run_once();  // Undoes `stop` for the senders.
    start.arrive_and_wait();
    subject.run();
    return tally.sum == posts_per_batch * (each - 1) ? tally.done : 0;
  });
  over = true;
  start.arrive_and_wait();
}

/// Runs a second loop on a thread of its own.
template <class Subject>
class OtherLoop {
 public:
  OtherLoop() { ready_.wait(); }
  ~OtherLoop() {
    subject_->post([this] { subject_->stop(); });
    stop_sent_.count_down();
  }

  Subject* operator->() const { return subject_; }

 private:
  Subject* subject_ = nullptr;
  std::latch ready_{1};
  std::latch stop_sent_{1};
  std::jthread thread_{[this] {
    Subject subject;
    subject_ = &subject;
    ready_.count_down();
    subject.run();
    stop_sent_.wait();
  }};
};

constexpr std::int64_t round_trips = 2000;

template <class Subject>
void ping_pong(State& state) {
  struct Rally {
    Subject here;
    OtherLoop<Subject> there;
    alignas(128) std::int64_t done = 0;

    void serve() {
      there->post([this] { here.post([this] { ++done < round_trips ? serve() : here.stop(); }); });
    }
  } rally;
  measure(state, round_trips, [&] {
    rally.done = 0;
    rally.serve();
    rally.here.run();
    return rally.done;
  });
}

/// One cache line, passed back and forth by two threads that never sleep.
void ping_pong_floor(State& state) {
  alignas(128) std::atomic<std::int64_t> ball = 0;
  const std::jthread partner([&ball](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      if (const std::int64_t count = ball.load(); count % 2 == 1)
        ball.store(count + 1, std::memory_order_release);
    }
  });
  measure(state, round_trips, [&] {
    const std::int64_t first = ball.load();
    for (std::int64_t count = first; count < first + 2 * round_trips; count += 2) {
      ball.store(count + 1, std::memory_order_release);
      while (ball.load() != count + 2) {
      }
    }
    return (ball.load() - first) / 2;
  });
}

template <int Producers, std::size_t Bytes>
bool add_cross_thread() {
  const std::string workload =
      "cross_thread_" + std::to_string(Producers) + "x" + std::to_string(Bytes);
  return add(workload + "/tickloop", cross_thread<RemoteTickloop, Producers, Bytes>) &&
         add(workload + "/libuv", cross_thread<peers::UvQueue, Producers, Bytes>) &&
         add(workload + "/asio", cross_thread<RemoteAsio, Producers, Bytes>) &&
         add(workload + "/floor", cross_thread<BareQueue, Producers, Bytes>);
}

const bool cross_thread_added =
    add_cross_thread<1, 16>() && add_cross_thread<4, 16>() && add_cross_thread<1, 64>() &&
    add_cross_thread<4, 64>() && add_cross_thread<1, 200>() && add_cross_thread<4, 200>() &&
    add("ping_pong/tickloop", ping_pong<RemoteTickloop>) &&
    add("ping_pong/libuv", ping_pong<peers::UvQueue>) &&
    add("ping_pong/asio", ping_pong<RemoteAsio>) && add("ping_pong/floor", ping_pong_floor);

}  // namespace
}  // namespace bench
