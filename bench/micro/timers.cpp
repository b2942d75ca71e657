// Many timers at once.
#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "micro/harness.hpp"

namespace bench {
namespace {

// Each subject has room for a number of timers, made before the timing starts. `clear` says
// whether the timer was pending.

struct NativeTimers : Tickloop {
  explicit NativeTimers(std::size_t count) : ids(count) {}
  void set(std::size_t index, tl::Duration delay) {
    ids[index] = loop.after(delay, [this] { ++fired; });
  }
  bool clear(std::size_t index) { return loop.clear(ids[index]); }

  std::vector<tl::TimerId> ids;
  std::int64_t fired = 0;
};

struct JavaScriptTimers : NativeTimers {
  using NativeTimers::NativeTimers;
  void set(std::size_t index, tl::Duration delay) {
    ids[index] = loop.set_timeout([this] { ++fired; }, delay);
  }
};

struct UvTimers : peers::UvLoop {
  explicit UvTimers(std::size_t count) : timers(count) {
    for (uv_timer_t& timer : timers) {
      uv_timer_init(get(), &timer);
      timer.data = this;
    }
  }
  ~UvTimers() { close_handles(); }
  void set(std::size_t index, tl::Duration delay) {
    const auto count = [](uv_timer_t* timer) { ++static_cast<UvTimers*>(timer->data)->fired; };
    uv_timer_start(&timers[index], count, static_cast<std::uint64_t>(delay / 1ms), 0);
  }
  bool clear(std::size_t index) {
    return uv_is_active(as_handle(index)) != 0 && uv_timer_stop(&timers[index]) == 0;
  }
  uv_handle_t* as_handle(std::size_t index) { return peers::as_handle(timers[index]); }

  std::vector<uv_timer_t> timers;
  std::int64_t fired = 0;
};

struct AsioTimers : Asio {
  using Timer = asio::basic_waitable_timer<std::chrono::steady_clock,
                                           asio::wait_traits<std::chrono::steady_clock>,
                                           asio::io_context::executor_type>;

  explicit AsioTimers(std::size_t count) {
    timers.reserve(count);
    while (timers.size() < count) timers.emplace_back(context);
  }
  void set(std::size_t index, tl::Duration delay) {
    timers[index].expires_after(delay);
    timers[index].async_wait([this](std::error_code error) { fired += error ? 0 : 1; });
  }
  bool clear(std::size_t index) { return timers[index].cancel() == 1; }

  std::vector<Timer> timers;
  std::int64_t fired = 0;
};

/// One level of a wheel, with linked slots: no clock, no callback and no order.
struct BareWheel {
  struct Node {
    Node* next = this;
    Node* previous = this;
  };

  explicit BareWheel(std::size_t count) : nodes(count) {}
  void set(std::size_t index, tl::Duration delay) {
    Node& slot = slots[static_cast<std::size_t>(delay.count() >> 28) % slots.size()];
    nodes[index] = {&slot, slot.previous};
    slot.previous = slot.previous->next = &nodes[index];
  }
  bool clear(std::size_t index) {
    const Node& node = nodes[index];
    node.previous->next = node.next;
    node.next->previous = node.previous;
    return node.next != &node;
  }
  void run() {}

  std::vector<Node> nodes;
  std::array<Node, 256> slots;
};

template <class Subject, std::size_t Count = 1'000'000>
void timer_churn(State& state) {
  std::mt19937_64 random(1);
  std::vector<tl::Duration> delays(Count);
  for (tl::Duration& delay : delays) delay = 1s + tl::Duration(random() % 60'000'000'000);
  std::vector<std::uint32_t> order(Count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);

  Subject subject(Count);
  measure(state, Count, [&] {
    std::int64_t cleared = 0;
    for (std::size_t index = 0; index < Count; ++index) subject.set(index, delays[index]);
    for (const std::uint32_t index : order) cleared += subject.clear(index) ? 1 : 0;
    // Asio holds a cancelled timer's handler until it has run.
    if constexpr (std::is_same_v<Subject, AsioTimers>) subject.run();
    return cleared;
  });
}

/// The time reported is the CPU time of the whole process, for setting and firing.
template <class Subject>
void timer_fire(State& state) {
  constexpr std::int64_t count = 1'000'000;
  std::mt19937_64 random(1);
  std::vector<tl::Duration> delays(count);
  for (tl::Duration& delay : delays) delay = tl::Duration(random() % 1'000'000'000);
  Subject subject(count);
  while (state.KeepRunningBatch(count)) {
    const std::int64_t start = process_cpu_ns();
    subject.fired = 0;
    if constexpr (std::is_same_v<Subject, UvTimers>) uv_update_time(subject.get());
    for (std::size_t index = 0; index < count; ++index) subject.set(index, delays[index]);
    subject.run();
    if (subject.fired != count) state.SkipWithError("the work was not all done");
    state.SetIterationTime(static_cast<double>(process_cpu_ns() - start) / 1e9);
  }
  state.SetItemsProcessed(state.iterations());
}

template <std::size_t Count>
bool add_churn(const std::string& workload) {
  return add(workload + "/tickloop", timer_churn<NativeTimers, Count>) &&
         add(workload + "/tickloop_set_timeout", timer_churn<JavaScriptTimers, Count>) &&
         add(workload + "/libuv", timer_churn<UvTimers, Count>) &&
         add(workload + "/asio", timer_churn<AsioTimers, Count>) &&
         add(workload + "/floor", timer_churn<BareWheel, Count>);
}

template <class Subject>
bool add_fire(const char* name) {
  benchmark::RegisterBenchmark(name, timer_fire<Subject>)->UseManualTime()->Iterations(1'000'000);
  return true;
}

const bool timers_added =
    add_churn<1'000'000>("timer_churn") && add_churn<100'000>("timer_churn_100k") &&
    add_fire<NativeTimers>("timer_fire/tickloop") && add_fire<UvTimers>("timer_fire/libuv") &&
    add_fire<AsioTimers>("timer_fire/asio");

}  // namespace
}  // namespace bench
