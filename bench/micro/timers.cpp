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

const bool timers_added = add("timer_churn/tickloop", timer_churn<NativeTimers>) &&
                          add("timer_churn/tickloop_set_timeout", timer_churn<JavaScriptTimers>) &&
                          add("timer_churn/libuv", timer_churn<UvTimers>) &&
                          add("timer_churn/asio", timer_churn<AsioTimers>) &&
                          add("timer_churn/floor", timer_churn<BareWheel>);

}  // namespace
}  // namespace bench
