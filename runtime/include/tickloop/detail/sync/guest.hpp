// What another asynchronous library needs in order to run on a loop. <tickloop/asio.hpp> uses it.
#pragma once

#include <atomic>
#include <memory>

#include "tickloop/promise.hpp"
#include "tickloop/sender.hpp"

namespace tickloop::detail {

struct Mailbox;

/// The other library's context on one loop. Any thread, unless a member says otherwise.
class Guest : public std::enable_shared_from_this<Guest> {
 public:
  virtual ~Guest() = default;

  /// Loop thread. The loop keeps the guest alive until it ends or is shut down. `name` must be a
  /// string literal.
  void join_this_loop(const char* name, Site site);
  /// False once the loop has ended.
  [[nodiscard]] bool is_on_loop_thread() const noexcept {
    return thread_.load(std::memory_order_relaxed) == &current_context;
  }
  [[nodiscard]] const Sender& sender() const noexcept { return sender_; }

  /// The loop keeps running while `add_work` has been called more often than `remove_work`.
  void add_work() noexcept {
    if (work_.fetch_add(1, std::memory_order_relaxed) == 0) tell_loop();
  }
  void remove_work() noexcept {
    if (work_.fetch_sub(1, std::memory_order_relaxed) == 1) tell_loop();
  }

 private:
  class Resource;

  /// Loop thread. Destroys the library's pending handlers.
  virtual void on_loop_ended() noexcept = 0;
  void tell_loop() noexcept;

  std::atomic<const void*> thread_{nullptr};
  std::atomic<std::size_t> work_{0};
  Sender sender_;
  std::shared_ptr<Mailbox> mailbox_;
  /// Loop thread.
  Resource* resource_ = nullptr;
};

/// An operation of the other library, represented by a promise. It may refer to its caller's
/// variables, so a cancellation only asks it to end. Loop thread only, except `is_abandoned`.
class GuestOperation : public std::enable_shared_from_this<GuestOperation> {
 public:
  virtual ~GuestOperation() = default;

  /// Returns false, and rejects `promise`, if the caller has been cancelled. `name` is a literal.
  bool begin(PromiseState& promise, const char* name, Site site);
  /// Returns the promise for the caller to settle, or null if the operation has been abandoned.
  Producer<PromiseState> end() noexcept;
  /// Ends the operation, and rejects its promise with `operation_canceled`.
  void end_as_cancelled() noexcept;

  [[nodiscard]] bool is_cancelled() const noexcept { return is_cancelled_; }
  /// True if the caller's variables may have been destroyed, so no further step may run.
  [[nodiscard]] bool is_abandoned() const noexcept {
    return is_abandoned_.load(std::memory_order_relaxed);
  }

 private:
  class Wait;

  /// Called at most once.
  virtual void on_cancel() noexcept = 0;

  Wait* wait_ = nullptr;
  bool is_cancelled_ = false;
  std::atomic<bool> is_abandoned_{false};
};

}  // namespace tickloop::detail
