// A piece of work for the pool, from its start on the loop to its promise.
#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#include "tickloop/detail/port.hpp"
#include "tickloop/promise.hpp"

namespace tickloop::detail {

class IoCore;

/// A running system call cannot be recalled, so a job owns all that it touches. Cancelling rejects
/// its promise at once, and its late result is dropped.
class PoolJob : public Operation {
 public:
  /// A job's place in the list of its `Io`.
  struct Entry : Link {
    PoolJob* job = nullptr;
  };

  ~PoolJob() override;

  // Pool thread.

  /// False if the job has been cancelled, and must not be touched but to `finish` it.
  bool start() noexcept;
  /// Does the job if that is sure to be brief and cannot block. While it tries, no other thread
  /// is woken for the jobs behind it.
  virtual bool try_quickly() noexcept { return false; }
  void execute() noexcept;
  void fail(std::exception_ptr error) noexcept { error_ = std::move(error); }
  void finish() noexcept;

  // Loop thread.

  /// Rejects with `operation_canceled`, unless the job is over.
  void cancel(bool interrupting = true) noexcept;
  [[nodiscard]] bool running() const noexcept;
  /// Destroys what the user gave to a job that was cancelled and is not running.
  virtual void release() noexcept {}
  void end_with_loop() noexcept override { cancel(); }

  Entry entry;
  PoolJob* next_in_lane = nullptr;

 protected:
  /// Pool thread. What it throws is the promise's reason.
  virtual void work() = 0;
  /// Loop thread: makes a `work` that is waiting return.
  virtual void interrupt() noexcept {}
  /// Loop thread, once. `reason` is null after a `work` that returned.
  virtual void settle(const std::exception_ptr& reason) = 0;

  [[nodiscard]] bool cancelled() const noexcept;

 private:
  static constexpr std::uint8_t running_bit = 1;
  static constexpr std::uint8_t cancelled_bit = 2;

  void complete() override { settle(error_); }

  std::atomic<std::uint8_t> progress_{0};
  std::exception_ptr error_;
};

/// A job whose `work` sets `result_`.
template <class T>
class PoolJobOf : public PoolJob {
 public:
  using Result = T;

  Promise<T> make_promise() {
    Deferred<T> deferred = with_resolvers<T>();
    resolver_ = std::move(deferred.resolver);
    return std::move(deferred.promise);
  }

  void release() noexcept override { result_.reset(); }

 protected:
  std::optional<Stored<T>> result_;
  void settle(const std::exception_ptr& reason) override {
    const Resolver<T> resolver = std::move(resolver_);
    StateOf<T>& state = Access::state(resolver);
    if (reason) {
      state.reject(reason);
    } else if constexpr (std::is_void_v<T>) {
      state.fulfil();
    } else {
      state.fulfil(std::move(*result_));
    }
  }

 private:
  Resolver<T> resolver_;
};

template <class F, class... Args>
using OffloadResult =
    std::remove_cvref_t<std::invoke_result_t<std::decay_t<F>&, std::decay_t<Args>...>>;

template <class F, class... Args>
class CpuJob final : public PoolJobOf<OffloadResult<F, Args...>> {
 public:
  template <class G, class... A>
  explicit CpuJob(G&& callable, A&&... args)
      : callable_(std::in_place, std::forward<G>(callable)),
        args_(std::in_place, std::forward<A>(args)...) {}

  [[nodiscard]] std::string describe() const override { return "offload"; }

  void release() noexcept override {
    this->result_.reset();
    args_.reset();
    callable_.reset();
  }

 private:
  void work() override {
    if constexpr (std::is_void_v<OffloadResult<F, Args...>>) {
      std::apply(*callable_, std::move(*args_));
    } else {
      this->result_.emplace(std::apply(*callable_, std::move(*args_)));
    }
  }

  std::optional<F> callable_;
  std::optional<std::tuple<Args...>> args_;
};

}  // namespace tickloop::detail
