// What the I/O library needs of a loop: to be known to it, to hand results back, and to wait for
// its deadlines. Loop thread only, except where noted.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>

#include "tickloop/detail/cpu.hpp"
#include "tickloop/detail/digest.hpp"
#include "tickloop/detail/list.hpp"
#include "tickloop/detail/task.hpp"
#include "tickloop/options.hpp"
#include "tickloop/promise.hpp"

namespace tickloop::detail {

class Engine;
struct Mailbox;

/// Something that belongs to a loop while it is attached. If referenced, it keeps `run()` going.
class Hold : public Link {
 public:
  [[nodiscard]] Engine* engine() const noexcept { return engine_; }
  [[nodiscard]] Site site() const noexcept { return site_; }
  [[nodiscard]] bool referenced() const noexcept { return referenced_; }
  [[nodiscard]] virtual std::string describe() const = 0;

  [[nodiscard]] virtual bool is_operation() const noexcept { return false; }

  void set_referenced(bool referenced) noexcept;
  /// Throws `std::logic_error` if this is attached to the loop of another thread.
  void check_thread() const;
  /// For the destructor of a handle: whether it is on another thread, and must leave this alone.
  /// That is allowed only during `exit`; otherwise this aborts with a message about `what`.
  [[nodiscard]] bool out_of_reach(const char* what) const noexcept;

  /// The first step of destroying the loop or shutting it down: ends the work that may use the
  /// memory of coroutines. `deadline` is empty for a destructor. Says whether all of it has ended.
  virtual bool stop_borrowing(std::optional<TimePoint> /*deadline*/) noexcept { return true; }
  /// The loop is being destroyed. Must detach, here or in `see_off`.
  virtual void end_with_loop() noexcept = 0;
  /// The loop is being shut down, and may run again.
  virtual void wind_down() noexcept { end_with_loop(); }
  /// The last step of both, for one that is still attached: it may block until `deadline`.
  virtual void see_off(TimePoint /*deadline*/) noexcept {}
  /// The process is exiting from the loop's thread, and the loop may never be destroyed.
  virtual void on_exit() noexcept {}
  /// Whether something outside the loop can end its wait.
  [[nodiscard]] virtual bool has_outside_cause() const noexcept { return false; }

 protected:
  Hold() = default;
  ~Hold() { detach(); }

  /// Throws `std::logic_error` unless called on the thread of `engine`.
  void attach(Engine& engine, Site site, bool referenced);
  void detach() noexcept;
  void set_site(Site site) noexcept { site_ = site; }

 private:
  Engine* engine_ = nullptr;
  Site site_;
  bool referenced_ = false;
};

/// Work that is out on another thread. Until it is back, or given up, simulated time stands still.
class Operation : public Hold {
 public:
  virtual ~Operation() { leave_loop(); }

  /// For a monitor.
  struct Timing {
    PoolLane lane = PoolLane::timers;
    Stamp submitted = no_stamp;
    /// The loop may read this while the operation is out.
    std::atomic<Stamp> started{no_stamp};
    Stamp finished = no_stamp;
  };

  [[nodiscard]] bool is_operation() const noexcept final { return true; }

  /// Any thread: asks at once for the cache lines that the other thread wrote last.
  void prefetch() const noexcept {
    for (std::uintptr_t offset = 0; offset < 192; offset += 64)
      prefetch_for_write(reinterpret_cast<const std::byte*>(this) + offset);
  }

  /// It has been attached, and now goes out.
  void begin(PoolLane lane) noexcept;
  [[nodiscard]] bool begun() const noexcept { return mailbox_ != nullptr; }
  /// Any thread, while it is out: has the loop run `task` before it deletes this.
  void tell_loop(TaskInit task) noexcept;
  /// Any thread: the work starts now.
  void mark_started() noexcept;
  /// Any thread, once: gives the operation to the loop, which calls `complete` unless it was
  /// given up, and then deletes it. If the loop is gone it is deleted here.
  void hand_back() noexcept;
  /// The loop stops waiting for this, which is still out.
  void give_up() noexcept;

  /// Completes it, unless it was given up.
  void finish_on_loop();

  /// Any thread: it waits for something that a seed cannot fix, such as the writer of a pipe.
  void mark_waiting_outside() noexcept { waits_outside_.store(true, std::memory_order_relaxed); }
  [[nodiscard]] bool waits_outside() const noexcept {
    return waits_outside_.load(std::memory_order_relaxed);
  }

  Timing timing;
  std::size_t place_in_draw = 0;

 protected:
  virtual void complete() = 0;

 private:
  void leave_loop() noexcept;

  std::atomic<bool> waits_outside_{false};
  Mailbox* mailbox_ = nullptr;
  /// A loop gives up its operations before it goes, so only then is a count needed. During the post
  /// in `hand_back`, the thread's lane keeps the mailbox alive.
  std::shared_ptr<Mailbox> mailbox_once_given_up_;
};

struct Expiry {
  TimePoint deadline;
  TimePoint woke;
  TimePoint posted;
  std::int32_t thread;
};

/// The way for a thread that waits for a loop's deadline to say that it has come. Any thread.
class Bell {
 public:
  explicit Bell(Engine& engine);
  void ring(TimePoint deadline, TimePoint woke) const noexcept;

 private:
  std::shared_ptr<Mailbox> mailbox_;
};

/// Waits for a loop's earliest deadline in its stead, and rings its `Bell`.
class Alarm : public Link {
 public:
  /// Replaces the deadline. If this throws, the loop waits by itself.
  virtual void set(TimePoint deadline) = 0;

 protected:
  ~Alarm() = default;
};

/// Whether a callback of this thread's loop has called `exit`.
[[nodiscard]] bool exiting_from_a_callback() noexcept;
/// From now on, `exit` calls `Hold::on_exit`.
void watch_for_exit() noexcept;

[[nodiscard]] TimePoint now_of(const Engine& engine) noexcept;
[[nodiscard]] bool is_simulated(const Engine& engine) noexcept;
/// Queues a task on one of the sources of this thread's loop.
void enqueue(Source source, TaskInit task, Site site);

/// A promise that rejects in the pending phase, for an I/O error that is known at once.
template <class T>
[[gnu::noinline]] Promise<T> fail_later(std::exception_ptr error, Site site) {
  Deferred<T> failure = with_resolvers<T>();
  auto reject = [resolver = std::move(failure.resolver), error = std::move(error)] {
    resolver.reject(error);
  };
  enqueue(Source::pending, TaskInit(std::move(reject)), site);
  return std::move(failure.promise);
}

/// An unreferenced timer that counts as I/O.
TimerId run_as_io_at(Engine& engine, TimePoint time, TaskInit task, Site site);
TimerId start_timer(Engine& engine, Duration delay, TaskInit task, Site site);
void clear_timer(Engine& engine, TimerId id) noexcept;
[[nodiscard]] Random& draws_of(Engine& engine) noexcept;
[[nodiscard]] Digest& digest_of(Engine& engine) noexcept;

/// What all the `Io`s of a loop share.
[[nodiscard]] std::shared_ptr<void>& io_state_of(Engine& engine) noexcept;

void add_alarm(Engine& engine, Alarm& alarm) noexcept;
void remove_alarm(Engine& engine, Alarm& alarm) noexcept;

/// While it lives, the calling thread is one of the pool's, whose posts never wait for room.
class PoolThread {
 public:
  PoolThread() noexcept;
  PoolThread(const PoolThread&) = delete;
  PoolThread& operator=(const PoolThread&) = delete;
  ~PoolThread();

 private:
  bool was_;
};

}  // namespace tickloop::detail
