// The part of a loop that inline code touches. Loop thread only.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <new>

#include "tickloop/detail/heap.hpp"
#include "tickloop/detail/list.hpp"
#include "tickloop/options.hpp"

namespace tickloop::detail {

class Continuation;
class Owner;
class Probe;
class State;

/// An entry of the microtask or `next_tick` queue, or a reaction that waits on a promise. A job
/// owns itself: exactly one of `run` and `drop` ends it.
class Job : public Link {
 public:
  explicit Job(Site origin) noexcept : site(origin) {}

  virtual void run() = 0;
  /// The job will never run.
  virtual void drop() noexcept = 0;
  /// What a list of waiters calls this, or null if users did not ask for it.
  [[nodiscard]] virtual const char* describe() const noexcept { return "a promise handler"; }
  /// For a reaction that only passes a value on: the promise that gets it.
  [[nodiscard]] virtual const State* passes_value_to() const noexcept { return nullptr; }

  /// The promise that its code goes on to settle, if that is known.
  [[nodiscard]] virtual const State* settles() const noexcept { return passes_value_to(); }
  /// Null unless it stands in for a job that has an owner.
  [[nodiscard]] virtual Continuation* as_continuation() noexcept { return nullptr; }

  Site site;

 protected:
  ~Job() = default;
};

struct LoopState;

void wake_host(LoopState& loop) noexcept;

struct LoopState {
  void add_microtask(Job& job) noexcept {
    microtasks.push_back(job);
    alert_host();
  }

  void add_tick(Job& job) noexcept {
    ticks.push_back(job);
    alert_host();
  }

  void alert_host() noexcept {
    if (host_is_waiting) [[unlikely]]
      wake_host(*this);
  }
  Heap heap;
  List<Job> microtasks;
  List<Job> ticks;
  /// Pending promises that have reactions.
  List<State> awaited;
  /// Rejected promises that have no handler yet, oldest first.
  List<State> unhandled;
  /// Those that got one after they were reported.
  List<State> handled_late;
  /// The owner of the code that is running, if it has one.
  Owner* owner = nullptr;
  /// The promise of the owned code that is running, and the code that waits for it and is to be
  /// destroyed once it has returned.
  const State* running_promise = nullptr;
  List<Continuation>* doomed_callers = nullptr;
  /// Numbers coroutines and handlers in the order of their creation.
  std::uint64_t births = 0;
  /// The reason for a wait that ends because nobody wants it any more. It is never reported as
  /// unhandled.
  std::exception_ptr unwanted;
  /// An owner's work is being destroyed, so every wait that ends now is `unwanted`.
  bool destroying_work = false;
  /// The stop that is being requested is a timeout's, which spares work that has already finished.
  bool timing_out = false;
  /// The monitor, if there is one.
  Probe* probe = nullptr;
  /// Between steps, a host may be about to wait on the loop's descriptor.
  bool host_is_waiting = false;
  /// Node 10 wraps an awaited promise in another.
  bool slow_await = false;
};

[[gnu::tls_model("initial-exec")]] extern constinit thread_local LoopState* current_loop;

/// Throws `std::logic_error` with `message`.
[[noreturn]] void misuse(const char* message);

/// As `misuse`, for a call that did not find its loop on this thread. The message also names the
/// other cause of that, a second copy of the library.
[[noreturn]] void wrong_thread(const char* message);

inline LoopState& this_loop() {
  if (current_loop == nullptr) [[unlikely]] {
    wrong_thread("this thread has no Loop; promises and coroutines live on their loop's thread");
  }
  return *current_loop;
}

/// A base for objects that live in the loop's heap.
struct OnLoopHeap {
  // NOLINTNEXTLINE(misc-new-delete-overloads): its partner is the sized form
  [[gnu::always_inline]] static void* operator new(std::size_t size) {
    return this_loop().heap.allocate(size);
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
    return static_cast<T*>(this_loop().heap.allocate(bytes(count)));
  }
  void deallocate(T* memory, std::size_t count) noexcept { Heap::deallocate(memory, bytes(count)); }
  friend bool operator==(HeapAllocator /*left*/, HeapAllocator /*right*/) noexcept { return true; }

 private:
  // NOLINTNEXTLINE(bugprone-sizeof-expression): T may well be a pointer
  static std::size_t bytes(std::size_t count) noexcept { return count * sizeof(T); }
};

}  // namespace tickloop::detail
