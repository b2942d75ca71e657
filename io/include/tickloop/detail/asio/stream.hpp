// The stream of <tickloop/asio.hpp>.
#pragma once

#include "tickloop/detail/asio/executor.hpp"
#include "tickloop/stream.hpp"

namespace boost::beast {
enum class role_type;  // NOLINT(readability-identifier-naming, performance-enum-size): Beast's
}

namespace tickloop {

/// Adapts any `Stream` to Asio's AsyncReadStream and AsyncWriteStream. Loop thread only. Errors
/// have Asio's codes, and the end of the stream is `error::eof`. A cancelled read consumes no
/// bytes.
class AsioStream {
 public:
  using executor_type = AsioExecutor;
  using lowest_layer_type = AsioStream;

  explicit AsioStream(Stream stream, Site site = Site::current())
      : stream_(std::move(stream)),
        executor_(detail::AsioContext::of_this_loop(site), nullptr),
        site_(site) {}
  AsioStream(AsioStream&&) noexcept = default;
  AsioStream& operator=(AsioStream&&) = delete;
  ~AsioStream() { cancel(); }

  [[nodiscard]] const Stream& stream() const noexcept { return stream_; }
  [[nodiscard]] AsioExecutor get_executor() const noexcept { return executor_; }
  [[nodiscard]] AsioStream& lowest_layer() noexcept { return *this; }

  template <class Buffers, class Token>
  auto async_read_some(const Buffers& buffers, Token&& token) {
    const auto start = [this](auto handler, const Buffers& own) {
      this->read(std::move(handler), own);
    };
    return detail::net::async_initiate<Token, Signature>(start, token, buffers);
  }
  /// Queues the bytes as `Stream::send` does, and completes once there is room for more.
  template <class Buffers, class Token>
  auto async_write_some(const Buffers& buffers, Token&& token) {
    const auto start = [this](auto handler, const Buffers& own) {
      this->write(std::move(handler), own);
    };
    return detail::net::async_initiate<Token, Signature>(start, token, buffers);
  }

  /// Completes pending operations with `error::operation_aborted`.
  void cancel() noexcept {
    reading_.request_stop();
    writing_.request_stop();
  }
  /// Calls `cancel`, and then `Stream::close`.
  void close() {
    cancel();
    stream_.close({}, site_);
  }

  // Beast finds these two functions by name.

  friend void beast_close_socket(AsioStream& self) { self.close(); }
  template <class Handler>
  friend void async_teardown(boost::beast::role_type /*role*/, AsioStream& self,
                             Handler&& handler) {
    self.close();
    self.complete_later(std::forward<Handler>(handler), detail::AsioError());
  }

 private:
  using Signature = void(detail::AsioError, std::size_t);

  template <class Handler>
  std::shared_ptr<detail::AsioOperation> operation_of(const Handler& handler) const noexcept {
    auto executor = detail::net::get_associated_executor(handler, executor_);
    if constexpr (std::is_same_v<decltype(executor), AsioExecutor>) {
      return std::move(executor.operation_);
    } else if constexpr (requires { executor.template target<AsioExecutor>(); }) {
      if (executor.target_type() == typeid(AsioExecutor))
        return executor.template target<AsioExecutor>()->operation_;
    }
    return nullptr;
  }

  template <class Handler, class... Results>
  void complete_later(Handler handler, Results... results) const {
    const auto executor = detail::net::get_associated_executor(handler, executor_);
    detail::net::post(
        executor, [own = std::move(handler), results...]() mutable { std::move(own)(results...); });
  }

  /// Completes `handler` and returns true if its operation has been cancelled.
  template <class Handler>
  bool refuses(Handler& handler) const {
    const auto operation = operation_of(handler);
    if (!operation || !operation->is_cancelled()) return false;
    complete_later(std::move(handler), detail::AsioError(detail::net::error::operation_aborted),
                   std::size_t{0});
    return true;
  }

  template <class Handler, class Buffers>
  void read(Handler handler, const Buffers& buffers) {
    if (refuses(handler)) return;
    const auto end = detail::net::buffer_sequence_end(buffers);
    for (auto each = detail::net::buffer_sequence_begin(buffers); each != end; ++each) {
      const detail::net::mutable_buffer buffer = *each;
      if (buffer.size() == 0) continue;
      const auto start = [&](const std::stop_token& stop) {
        return stream_.read_into({static_cast<char*>(buffer.data()), buffer.size()}, stop, site_);
      };
      return complete_after(start, reading_, std::move(handler), 0);
    }
    complete_later(std::move(handler), detail::AsioError(), std::size_t{0});
  }

  template <class Handler, class Buffers>
  void write(Handler handler, const Buffers& buffers) {
    constexpr std::size_t most_bytes = 256 << 10;
    if (refuses(handler)) return;
    std::size_t count = 0;
    bool has_room = true;
    const auto end = detail::net::buffer_sequence_end(buffers);
    for (auto each = detail::net::buffer_sequence_begin(buffers);
         each != end && has_room && count < most_bytes; ++each) {
      const detail::net::const_buffer buffer = *each;
      const std::string_view piece(static_cast<const char*>(buffer.data()),
                                   std::min(buffer.size(), most_bytes - count));
      has_room = stream_.send(piece, site_);
      count += piece.size();
    }
    // Complete in a task, so that a writer with a fast peer cannot starve the loop.
    if (has_room) return complete_later(std::move(handler), detail::AsioError(), count);
    const auto start = [this](const std::stop_token& stop) { return stream_.drain(stop, site_); };
    complete_after(start, writing_, std::move(handler), count);
  }

  /// `start` takes a stop token, and returns the promise of a read or a drain.
  template <class Start, class Handler>
  void complete_after(const Start& start, std::stop_source& stopper, Handler handler,
                      std::size_t queued) {
    namespace net = detail::net;
    if (!stopper.stop_possible() || stopper.stop_requested()) stopper = std::stop_source();
#if TICKLOOP_ASIO_HAS_SLOTS
    if (auto slot = net::get_associated_cancellation_slot(handler); slot.is_connected())
      slot.assign([stopper](net::cancellation_type /*any*/) mutable { stopper.request_stop(); });
#endif
    auto operation = operation_of(handler);
    if (operation) operation->waits.push_back(stopper);
    auto executor = net::prefer(net::get_associated_executor(handler, executor_),
                                net::execution::outstanding_work.tracked);

    // The handler must be called even if the current owner is cancelled or destroyed.
    const detail::EnteredOwner unowned(detail::top_owner());
    const auto promise = start(stopper.get_token());
    using T = typename decltype(promise)::value_type;
    auto finish = [own = std::move(handler), executor = std::move(executor),
                   operation = std::move(operation), stopper,
                   queued](detail::StateOf<T>& outcome, detail::StateOf<void>& done,
                           Site /*site*/) mutable {
      if (operation) std::erase(operation->waits, stopper);
#if TICKLOOP_ASIO_HAS_SLOTS
      net::get_associated_cancellation_slot(own).clear();
#endif
      detail::AsioError error =
          outcome.rejected() ? detail::to_asio_error(outcome.reason()) : detail::AsioError();
      std::size_t count = !error || error == net::error::operation_aborted ? queued : 0;
      if constexpr (!std::is_void_v<T>) {
        count = error ? 0 : outcome.take();
        if (!error && count == 0) error = net::error::eof;
      }
      net::dispatch(executor, [own = std::move(own), error, count]() mutable {
        std::move(own)(error, count);
      });
      done.fulfil();
    };
    detail::react<Promise<void>>(detail::Access::state(promise), site_, std::move(finish));
  }

  Stream stream_;
  AsioExecutor executor_;
  Site site_;
  std::stop_source reading_{std::nostopstate};
  std::stop_source writing_{std::nostopstate};
};

}  // namespace tickloop
