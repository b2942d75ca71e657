// Picks Boost.Asio or standalone Asio, and gives each loop an execution context.
#pragma once

#include <utility>  // Boost 1.74 needs this included first.

// Standalone Asio is used if it has been included, or if there is no Boost.
#if defined(ASIO_DETAIL_CONFIG_HPP) || !__has_include(<boost/asio/version.hpp>)
#include <asio/associated_executor.hpp>
#include <asio/async_result.hpp>
#include <asio/buffer.hpp>
#include <asio/dispatch.hpp>
#include <asio/error.hpp>
#include <asio/execution.hpp>
#include <asio/execution_context.hpp>
#include <asio/post.hpp>
#include <asio/system_error.hpp>
#include <asio/version.hpp>
#define TICKLOOP_ASIO asio
#define TICKLOOP_ASIO_SYSTEM asio
#define TICKLOOP_ASIO_HAS_SLOTS (ASIO_VERSION >= 101900)
#if TICKLOOP_ASIO_HAS_SLOTS
#include <asio/associated_cancellation_slot.hpp>
#endif
#else
#include <boost/asio/associated_executor.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/buffer.hpp>
#include <boost/asio/dispatch.hpp>
#include <boost/asio/error.hpp>
#include <boost/asio/execution.hpp>
#include <boost/asio/execution_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/version.hpp>
#include <boost/system/system_error.hpp>
#define TICKLOOP_ASIO boost::asio
#define TICKLOOP_ASIO_SYSTEM boost::system
#define TICKLOOP_ASIO_HAS_SLOTS (BOOST_ASIO_VERSION >= 101900)
#if TICKLOOP_ASIO_HAS_SLOTS
#include <boost/asio/associated_cancellation_slot.hpp>
#endif
#endif

#include <stop_token>
#include <system_error>
#include <vector>

#include "tickloop/combinators.hpp"
#include "tickloop/detail/sync/guest.hpp"

namespace tickloop::detail {

namespace net = ::TICKLOOP_ASIO;
using AsioError = ::TICKLOOP_ASIO_SYSTEM::error_code;
using AsioException = ::TICKLOOP_ASIO_SYSTEM::system_error;

class AsioContext final : public Guest, public net::execution_context {
 public:
  /// Throws `std::logic_error` if this thread has no loop.
  static std::shared_ptr<AsioContext> of_this_loop(Site site) {
    thread_local std::weak_ptr<AsioContext> known;
    std::shared_ptr<AsioContext> context = known.lock();
    if (context && context->is_on_loop_thread()) return context;
    known = context = std::make_shared<AsioContext>();
    context->join_this_loop("Asio's outstanding work", site);
    return context;
  }

 private:
  // The services last until the last executor is destroyed, so I/O objects may outlive the loop.
  void on_loop_ended() noexcept override { shutdown(); }
};

/// An operation started with `use_promise`. Beast before Boost 1.81 does not forward cancellation
/// slots, so an `AsioStream` also finds the operation through its handler's executor.
class AsioOperation final : public GuestOperation {
 public:
  /// The stop sources of the operation's pending reads and writes.
  std::vector<std::stop_source> waits;
#if TICKLOOP_ASIO_HAS_SLOTS
  net::cancellation_signal signal;
#endif

 private:
  void on_cancel() noexcept override {
#if TICKLOOP_ASIO_HAS_SLOTS
    signal.emit(net::cancellation_type::terminal);
#endif
    for (std::stop_source& each : std::exchange(waits, {})) each.request_stop();
  }
};

/// Converts the failure of a `Stream` to an Asio error code.
template <class Error = AsioError>
Error to_asio_error(const std::exception_ptr& reason) noexcept {
  const std::error_code code = code_of(reason);
  if (code && code.category() == std::generic_category())
    return {code.value(), net::error::get_system_category()};
  if constexpr (std::is_constructible_v<Error, std::error_code>) {
    if (code) return Error(code);
  }
  return {code ? EPROTO : EIO, net::error::get_system_category()};
}

}  // namespace tickloop::detail
