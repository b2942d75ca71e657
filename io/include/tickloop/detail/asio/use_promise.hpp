// The completion token of <tickloop/asio.hpp>.
#pragma once

#include <functional>
#include <future>
#include <tuple>

#include "tickloop/detail/asio/executor.hpp"

namespace tickloop {

struct UsePromise {};

/// Makes an Asio operation return a `Promise`. Loop thread only. If the handler's first argument is
/// an error code, a failure rejects the promise with a `std::system_error`; if it is an
/// `exception_ptr`, with that exception. The other arguments are the value: none, one, or a tuple.
///
/// The operation belongs to the work that started it. Cancelling that work cancels the operation,
/// and waits until it has ended. If the work is destroyed, or the promise loses a choice and is
/// then dropped, the operation is cancelled and none of its remaining steps runs. After either, a
/// Beast stream can only be destroyed.
inline constexpr UsePromise use_promise;

namespace detail {

template <class... Args>
struct AsioValue {
  using type = std::tuple<Args...>;
};
template <>
struct AsioValue<> {
  using type = void;
};
template <class Only>
struct AsioValue<Only> {
  using type = Only;
};

template <class T>
concept AsioFailure = std::is_same_v<T, AsioError> || std::is_same_v<T, std::exception_ptr>;

template <class... Args>
struct AsioOutcome : AsioValue<Args...> {};
template <AsioFailure First, class... Rest>
struct AsioOutcome<First, Rest...> : AsioValue<Rest...> {};

template <class... Args>
class PromiseHandler {
 public:
  using Value = typename AsioOutcome<Args...>::type;
  using executor_type = AsioExecutor;

  template <class Initiation, class... Arguments>
  static Promise<Value> start(Initiation&& initiation, Arguments&&... arguments) {
    const AsioExecutor executor(AsioContext::of_this_loop(Site::current()),
                                std::make_shared<AsioOperation>());
    Promise<Value> promise = new_promise<Value>();
    if (!executor.operation_->begin(Access::state(promise), "an Asio operation", Site::current()))
      return promise;
    std::invoke(std::forward<Initiation>(initiation), PromiseHandler(executor),
                std::forward<Arguments>(arguments)...);
    return promise;
  }

  PromiseHandler(PromiseHandler&&) noexcept = default;
  PromiseHandler& operator=(PromiseHandler&&) = delete;
  // Rejects the promise if the handler was never called, as when its `io_context` is destroyed.
  ~PromiseHandler() {
    if (!executor_.operation_) return;
    const auto give_up = [operation = executor_.operation_] {
      reject(*operation,
             std::make_exception_ptr(std::future_error(std::future_errc::broken_promise)));
    };
    try {
      executor_.context_->sender().post(give_up);
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the promise stays pending
    }
  }

  [[nodiscard]] AsioExecutor get_executor() const noexcept { return {executor_, false, true}; }
#if TICKLOOP_ASIO_HAS_SLOTS
  using cancellation_slot_type = net::cancellation_slot;
  [[nodiscard]] net::cancellation_slot get_cancellation_slot() const noexcept {
    return executor_.operation_->signal.slot();
  }
#endif

  void operator()(Args... args) {
    const AsioExecutor executor = std::move(executor_);
    executor.execute([operation = executor.operation_, ... values = std::move(args)]() mutable {
      settle(*operation, std::move(values)...);
    });
  }

 private:
  explicit PromiseHandler(const AsioExecutor& executor) noexcept
      : executor_(executor, true, true) {}

  template <class... Values>
  static void fulfil(AsioOperation& operation, Values&&... values) {
    if (const Producer<PromiseState> promise = operation.end(); promise.get() != nullptr)
      static_cast<StateOf<Value>&>(*promise).fulfil(std::forward<Values>(values)...);
  }

  static void settle(AsioOperation& operation) { fulfil(operation); }
  template <class First, class... Rest>
  static void settle(AsioOperation& operation, First first, Rest&&... rest) {
    if constexpr (AsioFailure<First>) {
      first ? reject(operation, first) : fulfil(operation, std::forward<Rest>(rest)...);
    } else {
      fulfil(operation, std::move(first), std::forward<Rest>(rest)...);
    }
  }

  static void reject(AsioOperation& operation, const AsioError& error) {
    if (error == net::error::operation_aborted) return operation.end_as_cancelled();
    reject(operation, std::make_exception_ptr(std::system_error(error)));
  }
  static void reject(AsioOperation& operation, const std::exception_ptr& reason) {
    try {
      if (operation.is_cancelled()) std::rethrow_exception(reason);
    } catch (const AsioException& error) {
      if (error.code() == net::error::operation_aborted) return operation.end_as_cancelled();
    } catch (...) {  // NOLINT(bugprone-empty-catch): it is passed on below
    }
    if (const Producer<PromiseState> promise = operation.end(); promise.get() != nullptr)
      promise->reject(reason);
  }

  /// Counts as outstanding work.
  AsioExecutor executor_;
};

}  // namespace detail
}  // namespace tickloop

template <class Result, class... Args>
class TICKLOOP_ASIO::async_result<tickloop::UsePromise, Result(Args...)> {
  using Handler = tickloop::detail::PromiseHandler<std::decay_t<Args>...>;

 public:
  using return_type = tickloop::Promise<typename Handler::Value>;

  template <class Initiation, class... Arguments>
  static return_type initiate(Initiation&& initiation, tickloop::UsePromise /*token*/,
                              Arguments&&... arguments) {
    return Handler::start(std::forward<Initiation>(initiation),
                          std::forward<Arguments>(arguments)...);
  }
};
