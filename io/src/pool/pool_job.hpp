// A piece of work for the pool, from its start on the loop to its promise.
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

/// A job that is running cannot be recalled, and its result is dropped if it was cancelled. One
/// that `borrows` rejects only when it has ended. Any other owns all that it touches, and rejects
/// at once.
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

  /// False if the job has been cancelled, and must not be touched but to `finish` it.
  bool start(Site preceded_by) noexcept;
  void execute() noexcept;
  void fail(std::exception_ptr error) noexcept { error_ = std::move(error); }
  void finish(Duration backlog) noexcept;

  // Loop thread.

  /// From here on the job owns itself. It goes to its lane once it has no prerequisite left.
  void attach_to(IoCore& io, PoolLane lane, PromiseState* result, const std::stop_token& stop,
                 Site origin);

  void cancel() noexcept final;
  bool cancelled() const noexcept;
  /// Whether it has finished, or was cancelled and is not running.
  bool has_ended() const noexcept;
  /// Blocks until it has ended, and returns whether it has.
  bool wait_until(TimePoint deadline) noexcept;
  /// For a job that has ended: settles it now, and not when the loop comes to it.
  void complete_now() noexcept;
  /// It will not start, and holds up no other job. Unlike `cancel`, this destroys nothing.
  void step_aside() noexcept;
  /// For a job that was cancelled: rejects it now, and cuts its ties to the loop.
  void abandon() noexcept;

  /// Whether it may use memory that it does not own.
  virtual bool borrows() const noexcept { return false; }
  /// Whether it changes something. Such a job is not its owner's, is finished when its `Io` goes,
  /// and keeps its place among the others until it has ended, even if it is cancelled.
  virtual bool writes() const noexcept { return false; }
  virtual bool looks_up_a_name() const noexcept { return false; }

  void on_loop_destroyed() noexcept final {}  // Its `Io` ends it.

  PoolJob* next_in_lane = nullptr;
  /// Set before it is submitted.
  Priority priority = Priority::user_visible;

 protected:
  /// Pool thread. What it throws is the promise's reason.
  virtual void work() = 0;
  /// Pool thread, for a failure that is routine. To throw would cost more than the job.
  void fail_with_code(int code) noexcept { error_code_ = code; }
  bool running() const noexcept;
  PoolLane lane() const noexcept { return lane_; }

  // Loop thread.

  /// Called once it is enlisted; the job may `add_prerequisite` here.
  virtual void join_queues() {}
  virtual void leave_queues() noexcept {}
  /// Called once. `reason` is null after a `work` that returned.
  virtual void settle(const std::exception_ptr& reason) = 0;
  /// It has been cancelled, and may be running.
  virtual void interrupt() noexcept {}
  /// Destroys what the user gave to a job that was cancelled and is not running.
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

  /// In place of `settle`: the job's promise follows `rest`.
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
  /// Loop thread, after a `work` that returned.
  virtual Stored<T> take_result() { return std::move(result_).value_or(Stored<T>()); }

  std::optional<Stored<T>> result_;
};

}  // namespace tickloop::detail
