// The executor of <tickloop/asio.hpp>.
#pragma once

#include "tickloop/detail/asio/context.hpp"
#include "tickloop/loop.hpp"

namespace tickloop {
namespace detail {
template <class... Args>
class PromiseHandler;
}  // namespace detail

/// Runs Asio's handlers on a loop, in place of an `io_context`. Create it on the loop's thread;
/// after that any thread may use it. `post` queues a task, and on the loop's thread `dispatch` runs
/// at once. Outstanding work keeps `run()` going, and destroying the loop destroys pending
/// handlers.
///
/// Asio's own timers and sockets work with this executor. Asio waits for them on a thread of its
/// own, so they follow real time even on a simulated clock.
class AsioExecutor {
 public:
  explicit AsioExecutor(const Loop& loop, Site site = Site::current())
      : AsioExecutor((detail::parts_of(loop), detail::AsioContext::of_this_loop(site)), nullptr) {}
  AsioExecutor(const AsioExecutor& other) noexcept
      : AsioExecutor(other, other.tracks_work_, other.may_block_) {}
  AsioExecutor(AsioExecutor&& other) noexcept
      : context_(std::move(other.context_)),
        operation_(std::move(other.operation_)),
        tracks_work_(std::exchange(other.tracks_work_, false)),
        may_block_(other.may_block_) {}
  AsioExecutor& operator=(AsioExecutor other) noexcept {
    std::swap(context_, other.context_);
    std::swap(operation_, other.operation_);
    std::swap(tracks_work_, other.tracks_work_);
    may_block_ = other.may_block_;
    return *this;
  }
  ~AsioExecutor() {
    if (tracks_work_) context_->remove_work();
  }

  friend bool operator==(const AsioExecutor&, const AsioExecutor&) noexcept = default;

  template <class F>
  void execute(F&& function) const {
    auto task = [own = std::forward<F>(function), operation = operation_]() mutable {
      if (!operation || !operation->is_abandoned()) own();
    };
    if (may_block_ && context_->is_on_loop_thread()) return task();
    context_->sender().post(std::move(task));
  }

  // Asio's properties.

  using Blocking = TICKLOOP_ASIO::execution::blocking_t;
  using Work = TICKLOOP_ASIO::execution::outstanding_work_t;

  [[nodiscard]] TICKLOOP_ASIO::execution_context& query(
      TICKLOOP_ASIO::execution::context_t /*property*/) const noexcept {
    return *context_;
  }
  [[nodiscard]] Blocking query(Blocking /*property*/) const noexcept {
    return may_block_ ? Blocking(Blocking::possibly) : Blocking(Blocking::never);
  }
  [[nodiscard]] Work query(Work /*property*/) const noexcept {
    return tracks_work_ ? Work(Work::tracked) : Work(Work::untracked);
  }
  [[nodiscard]] AsioExecutor require(Blocking::never_t /*property*/) const noexcept {
    return {*this, tracks_work_, false};
  }
  [[nodiscard]] AsioExecutor require(Blocking::possibly_t /*property*/) const noexcept {
    return {*this, tracks_work_, true};
  }
  [[nodiscard]] AsioExecutor require(Work::tracked_t /*property*/) const noexcept {
    return {*this, true, may_block_};
  }
  [[nodiscard]] AsioExecutor require(Work::untracked_t /*property*/) const noexcept {
    return {*this, false, may_block_};
  }

 private:
  friend class AsioStream;
  template <class... Args>
  friend class detail::PromiseHandler;

  AsioExecutor(std::shared_ptr<detail::AsioContext> context,
               std::shared_ptr<detail::AsioOperation> operation) noexcept
      : context_(std::move(context)), operation_(std::move(operation)) {}
  AsioExecutor(const AsioExecutor& other, bool tracks_work, bool may_block) noexcept
      : context_(other.context_),
        operation_(other.operation_),
        tracks_work_(tracks_work),
        may_block_(may_block) {
    if (tracks_work_) context_->add_work();
  }

  std::shared_ptr<detail::AsioContext> context_;
  /// Null except in the executor of a `use_promise` handler.
  std::shared_ptr<detail::AsioOperation> operation_;
  bool tracks_work_ = false;
  bool may_block_ = true;
};

}  // namespace tickloop
