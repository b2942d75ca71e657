// A stream's reads, writes and closing, on top of its transport. Loop thread only.
#pragma once

#include <memory>
#include <string>

#include "network/end_waits.hpp"
#include "network/output_progress.hpp"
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
  /// Calls `add` with the write queue, to which it must add `size` bytes.
  template <class F>
  bool send(std::size_t size, const F& add, Site site);
  /// Fulfils once the transport's handshake is over.
  Promise<std::size_t> shake_hands(const std::stop_token& stop, Site site) {
    return read<std::size_t>({Wanted::Kind::handshake}, stop, site);
  }
  /// One of `owned` and `shared` is empty.
  Promise<void> write(std::string&& owned, const Bytes& shared, WriteQueue::Then then,
                      const std::stop_token& stop, Site site);
  Promise<std::uint64_t> write(std::unique_ptr<Feed> feed, const std::stop_token& stop, Site site);
  /// Called by the feed of the first write. May destroy the feed and this object.
  void refill(Piece&& piece) noexcept {
    writes_.refill(std::move(piece));
    on_ready();
  }
  /// Whether the stream can be spliced to and from a `KernelPipe`.
  bool is_plain_socket() const noexcept { return transport_.is_plain_socket(); }
  std::size_t queued_bytes() const noexcept { return writes_.queued_bytes(); }
  bool has_writes() const noexcept { return !writes_.empty(); }
  /// For an adopted socket, which may hold bytes that another stream has sent.
  void count_earlier_bytes() noexcept { writes_.count_as_sent(transport_->undelivered()); }
  /// Null once the stream is closed.
  const Transport* transport() const noexcept { return transport_.operator->(); }
  PeerCredentials peer_credentials() const;
  Duration idle_timeout() const noexcept { return idle_limit_; }
  void set_idle_timeout(Duration limit);
  bool in_transport() const noexcept { return transport_.in_call(); }
  bool is_open() const noexcept { return state_ == State::open; }
  Medium medium() const noexcept { return transport_.medium(); }
  /// Sends the queued bytes now, instead of after the checkpoint.
  void flush_now() noexcept {
    if (writes_.any_unsent() && !transport_.output_blocked()) flush();
  }
  ReadQueue& reads() noexcept {
    reads_.start_all();
    return reads_;
  }

  // In stream_closing.cpp.

  Promise<void> close(const std::stop_token& stop, Site site);
  Promise<void> wait_for_end(const std::stop_token& stop, Site site);
  void reset() noexcept;
  /// Resets the connection. Every call, now and later, fails with `error`.
  void fail(int error, const char* cause) noexcept;
  ReleasedStream release();
  /// Closes this stream, and returns its transport and unread bytes for another stream to use.
  /// Throws if a write is pending.
  std::pair<std::unique_ptr<Transport>, std::string> hand_over();
  void on_last_handle_gone() noexcept;

  const Address peer;
  const Address local;
  StreamLimits limits;
  /// For standard output and standard error: the other one, whose bytes are sent first. Or null.
  StreamCore* sibling = nullptr;
  /// For a child's output: the child's input, or null. A child may have to write before it has read
  /// all its input, so this stream is read to its end when it is dropped.
  std::shared_ptr<const StreamCore> childs_input;
  /// For the pipe of a child with `kill_on_drop`: keeps the child alive until this stream is
  /// closed.
  std::shared_ptr<void> child;

 private:
  friend class ReadQueue;
  friend class WriteQueue;

  enum class State : std::uint8_t {
    open,
    closing,    ///< Closed by the user. Sends what is queued, and then the end.
    lingering,  ///< The kernel has every byte, but the peer may not have them yet.
    closed,
    failed,  ///< Closed by a limit, whose error every later call repeats.
  };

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
  int error_at_end() const noexcept { return writes_.loss_is_known ? 0 : writes_.lost; }
  /// The error for reads and writes of a closed stream, or 0 if it is open.
  int closed_error() const noexcept {
    return is_open() ? 0 : state_ == State::failed ? transport_.broken : EBADF;
  }
  /// Returns 0 if `size` more bytes can be queued, and otherwise an error number.
  int make_room(std::size_t size) noexcept;
  void after_queueing(Site site) noexcept;
  void record_site(Site site) noexcept;

  void on_ready() noexcept override;
  void on_ready_later() override;
  std::size_t read_ahead() noexcept override;
  void on_crash() noexcept override { shared_from_this()->reset(); }
  void on_take_started(const QueuedWait& read) noexcept override;
  void on_wait_withdrawn() noexcept override;
  void queue_progress() noexcept;
  void make_progress() noexcept;
  void flush() noexcept;
  void flush_after_checkpoint() noexcept;
  void answer() noexcept;
  /// Called after every change of state. May destroy this object.
  void after_change() noexcept;

  // In stream_limits.cpp.

  int make_room_past_limit(std::size_t size) noexcept;
  bool is_stalled_past_limit() const noexcept;
  bool sample_output() noexcept;
  void note_activity() noexcept {
    if (idle_limit_ != Duration::zero()) [[unlikely]]
      restart_idle_time();
  }
  void restart_idle_time() noexcept;
  /// Whether timers can measure the peer. A simulated clock would race ahead of a real peer.
  bool shares_peers_clock() const noexcept;
  TimePoint peers_time() const noexcept;
  void plan_look() noexcept;
  void look() noexcept;

  // In stream_closing.cpp.

  void finish_writes(Teardown& teardown) noexcept override;
  void on_loop_destroyed() noexcept override;
  void on_shutdown() noexcept override;
  void linger() noexcept;
  bool is_delivered() const noexcept;
  void tell_closers(int error) noexcept;
  void tell_of_end() noexcept;
  /// Closes the transport. Unsent writes fail with `error`.
  void shut(int error) noexcept;
  std::unique_ptr<Transport> let_go_of_transport(int error) noexcept;
  /// Throws unless the stream is open in both directions, and no `write` is pending.
  void check_can_move(const char* operation);

  OpenTransport transport_;
  ReadQueue reads_{*this};
  WriteQueue writes_{*this};
  MemberMicrotask<StreamCore, &StreamCore::flush_after_checkpoint> flush_{*this, Site()};
  MemberMicrotask<StreamCore, &StreamCore::make_progress> progress_{*this, Site()};
  /// Used instead of `flush_` after a read has been served.
  MemberMicrotask<StreamCore, &StreamCore::answer> answer_{*this, Site()};
  /// Sends the reply that `answer_` held back for a burst, while other sockets were ready.
  MemberMicrotask<StreamCore, &StreamCore::flush_after_checkpoint> held_{*this, Site()};
  State state_ = State::open;

  Duration idle_limit_{};
  /// When a byte last moved, or a wait began.
  TimePoint active_at_;
  /// True if a read has been withdrawn since `active_at_`. The next read continues its idle time.
  bool keeps_idle_time_ = false;
  /// Raw bytes moved when `active_at_` was set. A part of a TLS record is activity too.
  std::uint64_t bytes_below_ = 0;
  OutputProgress output_;
  /// When the queue passed `max_queued`, or `never` while it is within that.
  TimePoint full_since_ = never;
  std::size_t queued_before_stall_ = 0;
  /// One timer serves the idle timeout, the limit of the queue, and closing.
  TimerId timer_;
  LastPoll<StreamCore, &StreamCore::look> look_{*this, Site()};

  WaitQueue<Close> closers_{*this, AnyWaitQueue::Kind::writes};
  /// Null until `closed` is called.
  std::unique_ptr<EndWaits> end_waits_;
  /// Keeps a closing stream alive.
  std::shared_ptr<StreamCore> self_;
};

template <class T>
Promise<T> StreamCore::read(const Wanted& wanted, const std::stop_token& stop, Site site) {
  if (is_cancelled(stop)) return cancelled_wait<T>([this] { return describe_wait(); });
  if (!is_open()) return fail_later<T>(failure(closed_error(), "read from"), site);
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
