// A stream's reads, writes and closing, on top of its transport. Loop thread only.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "network/lingering.hpp"
#include "network/read_queue.hpp"
#include "network/write_queue.hpp"
#include "tickloop/stream.hpp"

namespace tickloop::detail {

struct ReleasedParts {
  Descriptor socket;
  std::string unread;
  std::string unsent;
  bool was_connected = false;
};

class StreamCore final : public LoopResource,
                         ReadinessListener,
                         WaitSource,
                         public std::enable_shared_from_this<StreamCore> {
 public:
  StreamCore(std::unique_ptr<Transport> transport, Site site);

  template <class T>
  Promise<T> read(const Wanted& wanted, const std::stop_token& stop, Site site);
  /// `add` puts `size` bytes in the queue that it is given.
  template <class F>
  bool send(std::size_t size, const F& add, Site site);
  /// One of `owned` and `shared` is empty. `ends` makes it a half-close.
  Promise<void> write(std::string&& owned, const Bytes& shared, bool ends,
                      const std::stop_token& stop, Site site);
  std::size_t queued_bytes() const noexcept { return writes_.queued_bytes(); }
  bool has_writes() const noexcept { return !writes_.empty(); }
  /// Null once it is closed.
  const Transport* transport() const noexcept { return transport_.operator->(); }
  Duration idle_timeout() const noexcept { return idle_limit_; }
  void set_idle_timeout(Duration limit);
  bool in_transport() const noexcept { return transport_.in_call(); }
  bool closing() const noexcept { return closing_ || writes_.ended(); }
  ReadQueue& reads() noexcept {
    reads_.start_all();
    return reads_;
  }

  // In stream_closing.cpp.

  Promise<void> close(const std::stop_token& stop, Site site);
  void reset() noexcept;
  ReleasedStream release();
  /// Closes this, and gives its transport and its unread bytes to another stream. No write may
  /// wait.
  std::pair<std::unique_ptr<Transport>, std::string> hand_over();
  void on_last_handle_gone() noexcept;

  const Address peer;
  const Address local;
  StreamLimits limits;

 private:
  friend class ReadQueue;
  friend class WriteQueue;

  struct Close final : QueuedWait {
    Close(Site origin, const StreamCore& closed) noexcept : QueuedWait(origin), stream(closed) {}
    std::string describe() const override { return stream.describe("close"); }

    const StreamCore& stream;
  };

  std::string describe() const override;
  std::string describe(const char* operation) const;
  std::string describe_wait() const override { return describe("read from"); }
  std::exception_ptr failure(int error, const char* operation) noexcept;
  /// An error to report in place of a clean end, or 0.
  int error_at_end() const noexcept { return loss_is_known_ ? 0 : writes_.lost; }
  /// Why nothing can be read or written, or 0.
  int closed_error() const noexcept { return !closing_ ? 0 : failed_ ? transport_.broken : EBADF; }
  /// Why `size` more bytes cannot be queued, or 0.
  int make_room(std::size_t size) noexcept;
  void after_queueing(Site site) noexcept;
  void record_site(Site site) noexcept;

  void on_ready() override;
  void on_ready_later() override;
  void on_crash() noexcept override { shared_from_this()->reset(); }
  void on_take_started(const QueuedWait& read) noexcept override;
  void on_wait_withdrawn() noexcept override;
  void queue_progress() noexcept;
  void make_progress() noexcept;
  void flush() noexcept;
  void flush_after_checkpoint() noexcept;
  /// Follows every change, and may destroy this.
  void after_change() noexcept;

  void note_activity() noexcept;
  void set_idle_timer() noexcept;
  void on_idle_timer() noexcept;

  // In stream_closing.cpp.

  void on_loop_destroyed() noexcept override;
  void on_shutdown() noexcept override;
  void end_with_loop() noexcept;
  void flush_pipe_blocking() noexcept;
  void finish_closing(TimePoint deadline) noexcept override;
  void on_process_exit() noexcept override;
  TimePoint peers_time() const noexcept;
  void linger();
  void look_again_later();
  void tell_closers(int error) noexcept;
  /// Resets the connection. Every call, now and later, fails with `error`.
  void fail(int error, const char* cause) noexcept;
  /// Closes the transport. What has not been sent fails with `error`.
  void shut(int error) noexcept;
  std::unique_ptr<Transport> let_go_of_transport(int error) noexcept;
  /// Throws unless it is open in both directions, and no `write` waits.
  void check_can_move(const char* operation);

  OpenTransport transport_;
  ReadQueue reads_{*this};
  WriteQueue writes_{*this};
  MemberMicrotask<StreamCore, &StreamCore::flush_after_checkpoint> flush_{*this, Site()};
  MemberMicrotask<StreamCore, &StreamCore::make_progress> progress_{*this, Site()};
  /// A read has been served in this task. The reply's promise then needs no task of its own.
  bool is_answering_ = false;
  bool closing_ = false;
  bool failed_ = false;
  /// Somebody has been given the error that lost the bytes of a `send`.
  bool loss_is_known_ = false;
  bool sent_end_ = false;
  /// Since the last activity.
  bool read_was_withdrawn_ = false;

  Duration idle_limit_{};
  TimePoint active_at_;
  /// As of then. A part of a TLS record is activity too.
  std::uint64_t bytes_below_ = 0;
  /// For the idle timeout, or once the stream is closing, for lingering.
  TimerId timer_;

  WaitQueue<Close> closers_{*this, AnyWaitQueue::Kind::writes};
  std::optional<Lingering> lingering_;
  /// Keeps a closing stream alive.
  std::shared_ptr<StreamCore> self_;
};

template <class T>
Promise<T> StreamCore::read(const Wanted& wanted, const std::stop_token& stop, Site site) {
  if (is_cancelled(stop)) return cancelled_wait<T>([this] { return describe_wait(); });
  if (closing_) return fail_later<T>(failure(closed_error(), "read from"), site);
  auto promise = new_promise<T>();
  reads_.add(wanted, Access::state(promise), stop, site);
  if (!reads_.has_bytes()) {
    set_site(site);
    set_referenced(true);
  }
  return promise;
}

template <class F>
bool StreamCore::send(std::size_t size, const F& add, Site site) {
  if (const int error = make_room(size); error != 0) {
    if (writes_.lost == 0) writes_.lost = error;
    return false;
  }
  if (size != 0) {
    add(writes_);
    after_queueing(site);
  }
  return writes_.queued_bytes() <= limits.high_water && writes_.lost == 0;
}

}  // namespace tickloop::detail
