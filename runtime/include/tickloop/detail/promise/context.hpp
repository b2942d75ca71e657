// State shared by the promises of one loop: the heap and the microtask queues. Loop thread only.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <new>

#include "tickloop/detail/base/exceptions.hpp"
#include "tickloop/detail/base/heap.hpp"
#include "tickloop/detail/base/list.hpp"
#include "tickloop/detail/base/misuse.hpp"
#include "tickloop/site.hpp"
#include "tickloop/time.hpp"

namespace tickloop::detail {

class Combination;
class Frame;
class Owner;
class OwnerTree;
class PromiseState;
class Work;

/// An entry of the microtask or `next_tick` queue, or a reaction that waits on a promise. A
/// microtask owns itself: exactly one of `run` and `drop` ends it.
class Microtask : public Link {
 public:
  explicit Microtask(Site origin) noexcept : site(origin) {}

  virtual void run() = 0;
  /// Called instead of `run` if the microtask will never run.
  virtual void drop() noexcept = 0;
  /// The name shown in `Loop::waiters`, or null for an internal microtask.
  [[nodiscard]] virtual const char* listed_as() const noexcept { return "a promise handler"; }
  /// The `Work` that this microtask is or belongs to, or null.
  [[nodiscard]] virtual Work* as_work() noexcept { return nullptr; }
  [[nodiscard]] virtual const Frame* as_frame() const noexcept { return nullptr; }
  /// If this reaction only passes the outcome to a choice, returns that choice. Otherwise null.
  [[nodiscard]] virtual Combination* choice() noexcept { return nullptr; }

  Site site;

 protected:
  ~Microtask() = default;
};

/// An application's own loop, which waits on our descriptor between two runs.
class OuterLoop {
 public:
  /// Called when the application has added work, or changed what keeps the loop alive.
  virtual void on_work_changed() noexcept = 0;

 protected:
  ~OuterLoop() = default;
};

/// One level of the stack of running code.
struct RunningCode {
  Owner* owner;
  /// Null for a callback, and once the work has ended.
  Work* work;
  RunningCode* outer;
};

/// The most pieces of work that one task notifies of a cancellation, so that timers can run in
/// between.
inline constexpr std::size_t cancellations_per_task = 256;

/// A cached reading of the loop's clock, so that timestamping a wait seldom reads the clock.
struct RecentTime {
  [[gnu::always_inline]] TimePoint get() noexcept {
    if (--uses_left == 0) [[unlikely]]
      renew(*this);
    return time;
  }
  /// Makes the next `get` read the clock.
  void expire() noexcept { uses_left = 1; }

  TimePoint time;
  std::uint32_t uses_left = 1;
  /// How many `get` calls share one reading. Grows while waits begin in quick succession.
  std::uint32_t uses = 1;
  void (*renew)(RecentTime&) noexcept = nullptr;
};

struct PromiseContext {
  void add_microtask(Microtask& microtask) noexcept {
    microtasks.push_back(microtask);
    request_checkpoint();
  }

  void add_microtasks(List<Microtask>& more) noexcept {
    microtasks.splice(more);
    request_checkpoint();
  }

  void add_tick(Microtask& tick) noexcept {
    ticks.push_back(tick);
    request_checkpoint();
  }

  void request_checkpoint() noexcept {
    needs_checkpoint = true;
    wake_outer_loop();
  }

  void wake_outer_loop() const noexcept {
    if (outer_loop != nullptr) [[unlikely]]
      outer_loop->on_work_changed();
  }

  Heap heap;
  List<Microtask> microtasks;
  List<Microtask> ticks;
  /// Rejected promises that have no handler yet, oldest first.
  List<PromiseState> unhandled;
  /// Rejected promises that got a handler after they were reported as unhandled.
  List<PromiseState> handled_late;
  /// Called after each addition to `handled_late`. May be null.
  void (*on_handled_late)() noexcept = nullptr;
  /// The coroutines that have been called and have not suspended yet, outermost first.
  List<Microtask> starting;
  RecentTime recent_time;
  /// Never null: the outermost level is the loop's own.
  RunningCode* running = nullptr;
  OwnerTree* owners = nullptr;
  /// Numbers work in the order of its creation.
  std::uint64_t births = 0;
  /// Refilled at the end of each checkpoint.
  std::size_t cancellations_left = cancellations_per_task;
  /// True if some work is to be destroyed once the code that it waits for has left the stack.
  bool has_dying_owners = false;
  /// Set when there is work for a checkpoint, and cleared when a checkpoint ends.
  bool needs_checkpoint = false;
  OuterLoop* outer_loop = nullptr;
  /// True under Node 10's rules, where `await` wraps the promise in another.
  bool slow_await = false;
};

[[gnu::tls_model("initial-exec")]] extern constinit thread_local PromiseContext* current_context;

inline PromiseContext& this_context() {
  if (current_context == nullptr) [[unlikely]] {
    wrong_thread("this thread has no Loop; promises and coroutines live on their loop's thread");
  }
  return *current_context;
}

/// A base for objects that live in the loop's heap.
struct OnLoopHeap {
  // NOLINTNEXTLINE(misc-new-delete-overloads): its partner is the sized form
  [[gnu::always_inline]] static void* operator new(std::size_t size) {
    return this_context().heap.allocate(size);
  }
  [[gnu::always_inline]] static void operator delete(void* memory, std::size_t size) noexcept {
    Heap::deallocate(memory, size);
  }
  static void* operator new(std::size_t size, std::align_val_t alignment) {
    return ::operator new(size, alignment);
  }
  static void operator delete(void* memory, std::align_val_t alignment) noexcept {
    ::operator delete(memory, alignment);
  }
};

/// Lets a standard container use the loop's heap.
template <class T>
struct HeapAllocator {
  using value_type = T;

  HeapAllocator() = default;
  template <class U>
  HeapAllocator(const HeapAllocator<U>& /*other*/) noexcept {}

  T* allocate(std::size_t count) {
    return static_cast<T*>(this_context().heap.allocate(bytes(count)));
  }
  void deallocate(T* memory, std::size_t count) noexcept { Heap::deallocate(memory, bytes(count)); }
  friend bool operator==(HeapAllocator /*left*/, HeapAllocator /*right*/) noexcept { return true; }

 private:
  // NOLINTNEXTLINE(bugprone-sizeof-expression): T may well be a pointer
  static std::size_t bytes(std::size_t count) noexcept { return count * sizeof(T); }
};

}  // namespace tickloop::detail
