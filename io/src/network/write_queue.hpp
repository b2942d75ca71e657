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
  /// What a write does once its bytes, if it has any, have been taken.
  enum class Then : std::uint8_t {
    report,  ///< It fails if earlier bytes were lost.
    end,     ///< The same, after a half-close.
    pass,    ///< It only tells that it has been reached.
  };

  explicit WriteQueue(StreamCore& stream) noexcept : stream_(stream) {}
  ~WriteQueue() { fail_all(ECANCELED); }

  // These have no promise.

  /// Copies `bytes`, behind others if it can.
  void append(std::string_view bytes);
  void add(std::string&& bytes);
  void add(const Bytes& bytes);
  void add(Piece&& piece);

  /// One of `owned` and `shared` is empty.
  Promise<void> add_write(std::string&& owned, const Bytes& shared, Then then,
                          const std::stop_token& stop, Site site);

  Promise<std::uint64_t> add_feed(std::unique_ptr<Feed> feed, const std::stop_token& stop,
                                  Site site);
  /// The feed of the first write if that waits for its next piece, or null.
  Feed* awaited_feed() const noexcept;
  /// Gives that write its next piece.
  void refill(Piece&& piece) noexcept;

  /// Gives the transport what it takes.
  void flush(OpenTransport& transport) noexcept;
  /// Settles the writes that are over, and returns whether there were any.
  bool settle() noexcept;
  void fail_all(int error) noexcept;
  /// Empties a queue in which no promise waits.
  std::string take_bytes();

  bool empty() const noexcept { return unsent_.empty() && over_.empty(); }
  bool any_unsent() const noexcept { return !unsent_.empty(); }
  bool any_over() const noexcept { return !over_.empty(); }
  /// Whether it holds more than the rest of a cancelled write.
  bool any_wanted() const noexcept { return wanted_ != 0; }
  bool any_promise() const noexcept;
  /// Whether it has a few bytes, and no callback waits for them to be sent.
  bool may_be_held() const noexcept {
    return queued_bytes_ != 0 && queued_bytes_ <= 4096 && over_.empty() && !any_promise();
  }
  /// Whether a half-close is queued or done.
  bool ended() const noexcept { return ends_ != 0; }
  std::size_t queued_bytes() const noexcept { return queued_bytes_; }
  /// Without those of the first write.
  std::size_t bytes_behind_first() const noexcept;
  std::uint64_t bytes_sent() const noexcept { return bytes_sent_; }
  void count_as_sent(std::size_t bytes) noexcept { bytes_sent_ += bytes; }

  /// Why bytes were not sent, or 0.
  int lost = 0;
  /// Somebody has been given that error.
  bool loss_is_known = false;

 private:
  class Write;

  /// Below this, a copy costs less than a piece of its own.
  static constexpr std::size_t shortest_piece = 256;

  /// Returns an error number, or 0 if the first write may go on.
  int send_first(OpenTransport& transport) noexcept;
  Transfer send_pieces(OpenTransport& transport) const noexcept;
  Transfer send_several(OpenTransport& transport) const noexcept;
  void note_sent(std::size_t bytes) noexcept;
  /// The transport has taken them but not passed them on, so no write is over yet.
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
