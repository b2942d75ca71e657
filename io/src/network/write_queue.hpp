// What one stream has yet to send, in order. Loop thread only.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "network/feed.hpp"
#include "network/open_transport.hpp"
#include "port/port.hpp"
#include "tickloop/bytes.hpp"

namespace tickloop::detail {

class StreamCore;

class WriteQueue {
 public:
  /// What a write does once the transport has accepted its bytes, if it has any.
  enum class Then : std::uint8_t {
    report,  ///< Settles, and fails if earlier bytes were lost.
    end,     ///< Like `report`, after a half-close.
    pass,    ///< Fulfils on reaching the front, even if earlier bytes were lost.
  };

  explicit WriteQueue(StreamCore& stream) noexcept : stream_(stream) {}
  ~WriteQueue() { fail_all(ECANCELED); }

  // These four queue bytes without a promise.

  /// Copies `bytes`, into the last write's buffer if possible.
  void append(std::string_view bytes);
  void add(std::string&& bytes);
  void add(const Bytes& bytes);
  void add(Piece&& piece);

  /// One of `owned` and `shared` is empty.
  Promise<void> add_write(std::string&& owned, const Bytes& shared, Then then,
                          const std::stop_token& stop, Site site);

  Promise<std::uint64_t> add_feed(std::unique_ptr<Feed> feed, const std::stop_token& stop,
                                  Site site);
  /// Returns the feed of the first write if that write is waiting for its next piece, or else null.
  Feed* awaited_feed() const noexcept;
  /// Supplies the next piece of the first write.
  void refill(Piece&& piece) noexcept;

  /// Sends as much as the transport accepts.
  void flush(OpenTransport& transport) noexcept;
  /// Settles the finished writes, and returns whether there were any.
  bool settle() noexcept;
  void fail_all(int error) noexcept;
  /// Empties the queue and returns its unsent bytes. No promise may be pending.
  std::string take_bytes();

  bool empty() const noexcept { return unsent_.empty() && over_.empty(); }
  bool any_unsent() const noexcept { return !unsent_.empty(); }
  bool any_over() const noexcept { return !over_.empty(); }
  /// Whether the queue holds anything besides the remainder of a cancelled write.
  bool any_wanted() const noexcept { return wanted_ != 0; }
  bool any_promise() const noexcept;
  /// Whether the queue has only a few bytes, and no callback waits for them to be sent.
  bool may_be_held() const noexcept {
    return queued_bytes_ != 0 && queued_bytes_ <= 4096 && over_.empty() && !any_promise();
  }
  /// Whether a half-close is queued or done.
  bool ended() const noexcept { return ends_ != 0; }
  std::size_t queued_bytes() const noexcept { return queued_bytes_; }
  /// The queued bytes, not counting the first write.
  std::size_t bytes_behind_first() const noexcept;
  std::uint64_t bytes_sent() const noexcept { return bytes_sent_; }
  void count_as_sent(std::size_t bytes) noexcept { bytes_sent_ += bytes; }

  /// The error with which bytes were lost, or 0.
  int lost = 0;
  /// True once that error has been reported.
  bool loss_is_known = false;

 private:
  class Write;

  /// Below this size, copying costs less than a separate piece.
  static constexpr std::size_t shortest_piece = 256;

  /// Returns an error number, or 0 if the first write may go on.
  int send_first(OpenTransport& transport) noexcept;
  Transfer send_pieces(OpenTransport& transport) const noexcept;
  Transfer send_several(OpenTransport& transport) const noexcept;
  void note_sent(std::size_t bytes) noexcept;
  /// Records bytes that the transport has buffered but not sent on, so no write is finished yet.
  void note_held(std::size_t bytes) noexcept;
  void finish_first(int error) noexcept;
  void note_loss(const Write& write, int error) noexcept;

  StreamCore& stream_;
  List<Write, WriteQueue> unsent_;
  List<Write, WriteQueue> over_;
  std::size_t wanted_ = 0;
  std::size_t ends_ = 0;
  std::size_t queued_bytes_ = 0;
  std::uint64_t bytes_sent_ = 0;
};

}  // namespace tickloop::detail
