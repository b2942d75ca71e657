// A job for the pool, from its submission on the loop until its promise settles.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include "pool/gated.hpp"
#include "port/port.hpp"
#include "tickloop/promise.hpp"

namespace tickloop::detail {

class IoCore;
class JobLane;

/// A running job cannot be stopped; if it is cancelled, its result is dropped. A cancelled job that
/// `borrows` rejects only when it has ended. Any other job owns all that it uses, and rejects at
/// once.
class PoolJob : public Operation,
                public PendingWait,
                public Gated,
                public LinkFor<IoCore>,
                public LinkFor<JobLane> {
 public:
  using Operation::site;

  ~PoolJob() override;

  std::string describe() const override = 0;

  // Pool thread.

  /// Returns false if the job has been cancelled. The caller may then only call `finish`.
  bool start(Site preceded_by) noexcept;
  void execute() noexcept;
  void fail(std::exception_ptr error) noexcept { error_ = std::move(error); }
  void finish(Duration backlog) noexcept;

  // Loop thread.

  /// From here on the job owns itself. It is submitted to its lane once it has no prerequisite
  /// left.
  void attach_to(IoCore& io, PoolLane lane, PromiseState* result, const std::stop_token& stop,
                 Site origin);

  void cancel() noexcept final;
  bool cancelled() const noexcept;
  /// Whether the job has finished, or was cancelled and is not running.
  bool has_ended() const noexcept;
  /// Blocks until the job has ended or `deadline` has passed. Returns whether it has ended.
  bool wait_until(TimePoint deadline) noexcept;
  /// Settles a job that has ended, without waiting for the loop to process its completion.
  void complete_now() noexcept;
  /// Keeps the job from starting or blocking other jobs. Unlike `cancel`, this destroys nothing.
  void step_aside() noexcept;
  /// Rejects a cancelled job now, and detaches it from the loop.
  void abandon() noexcept;

  /// Whether the job may use memory that it does not own.
  virtual bool borrows() const noexcept { return false; }
  /// Whether the job modifies something. Such a job has no owner, is run to completion when its
  /// `Io` is destroyed, and keeps its position among other jobs until it has ended, even if
  /// cancelled.
  virtual bool writes() const noexcept { return false; }
  virtual bool looks_up_a_name() const noexcept { return false; }

  void on_loop_destroyed() noexcept final {}  // The `Io` ends the job instead.

  PoolJob* next_in_lane = nullptr;
  /// Set before the job is submitted.
  Priority priority = Priority::user_visible;

 protected:
  /// Pool thread. An exception from here rejects the promise.
  virtual void work() = 0;
  /// Pool thread. Reports a routine failure, for which throwing would cost more than the job.
  void fail_with_code(int code) noexcept { error_code_ = code; }
  bool running() const noexcept;
  PoolLane lane() const noexcept { return lane_; }

  // Loop thread.

  /// Called once the job is attached to its `Io`. The job may call `add_prerequisite` here.
  virtual void join_queues() {}
  virtual void leave_queues() noexcept {}
  /// Called once. `reason` is null if `work` succeeded.
  virtual void settle(const std::exception_ptr& reason) = 0;
  /// Called when the job is cancelled. It may be running.
  virtual void interrupt() noexcept {}
  /// Destroys the user's data in a job that was cancelled and is not running.
  virtual void release() noexcept {}

 private:
  static constexpr std::uint32_t running_bit = 1;
  static constexpr std::uint32_t finished_bit = 2;
  static constexpr std::uint32_t cancelled_bit = 4;
  /// The loop's thread may be asleep in `wait_until`.
  static constexpr std::uint32_t awaited_bit = 8;

  static constexpr bool is_over(std::uint32_t progress) noexcept {
    return (progress & finished_bit) != 0 ||
           (progress & (running_bit | cancelled_bit)) == cancelled_bit;
  }

  void on_free_to_start() noexcept final;
  void complete() final;
  void tear_down() noexcept final;
  void settle_once(const std::exception_ptr& reason);
  void leave_io() noexcept;
  /// Null after a success.
  const std::exception_ptr& error() noexcept;

  /// A futex.
  std::atomic<std::uint32_t> progress_{0};
  int error_code_ = 0;
  std::exception_ptr error_;

  // Loop thread.
  IoCore* io_ = nullptr;
  PoolLane lane_ = PoolLane::cpu;
  bool settled_ = false;
  std::exception_ptr cancellation_;
};

/// A job whose `work` sets `result_`.
template <class T>
class PoolJobOf : public PoolJob {
 public:
  using Result = T;

 protected:
  void release() noexcept override { result_.reset(); }

  /// Call from `settle` to resolve the job's promise with the outcome of `rest`.
  void hand_over_to(const Promise<T>& rest) {
    resolve_with(static_cast<StateOf<T>&>(*promise()), rest, this->site());
  }

  void settle(const std::exception_ptr& reason) override {
    auto& state = static_cast<StateOf<T>&>(*promise());
    if (reason) return state.reject(reason);
    try {
      state.fulfil(take_result());
    } catch (...) {
      state.reject(std::current_exception());
    }
  }
  /// Loop thread. Called only if `work` succeeded.
  virtual Stored<T> take_result() { return std::move(result_).value_or(Stored<T>()); }

  std::optional<Stored<T>> result_;
};

}  // namespace tickloop::detail
