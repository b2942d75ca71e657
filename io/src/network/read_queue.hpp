// The pending reads of one stream, and its input buffer. Loop thread only.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "network/open_transport.hpp"
#include "port/port.hpp"

namespace tickloop::detail {

class StreamCore;

/// What a read asks for.
struct Wanted {
  enum class Kind : std::uint8_t { some, into, exactly, until, more, handshake };

  Kind kind;
  /// The maximum for `some` and `into`, the size for `exactly`, or the limit for `until`.
  std::size_t size;
  std::string_view delimiter;
  char* room = nullptr;
  /// If set, a `some` read of a plain socket may return no bytes, and store a pipe of them here.
  std::shared_ptr<KernelPipe>* pipe = nullptr;

  bool gives_count() const noexcept { return kind == Kind::into || kind >= Kind::more; }
  std::size_t most_at_once() const noexcept {
    return kind <= Kind::into || kind == Kind::handshake ? size : 65'536;
  }
};

class ReadQueue final {
 public:
  explicit ReadQueue(StreamCore& stream) noexcept;

  /// Serves a read that has just started, if it is first and the buffer has what it wants.
  bool serve_at_once(const QueuedWait& started) noexcept;
  void add(const Wanted& wanted, PromiseState& promise, const std::stop_token& stop, Site site);
  /// Called when `read` waits for a task and the transport has input. If `read` loses a choice
  /// first, the task reads ahead, or an alternative that is always ready would starve the stream.
  void plan_to_read_ahead(const QueuedWait& read) noexcept {
    if (reads_.size() == 1 && reads_.first() == &read)
      ahead_ = reads_.first()->wanted.most_at_once();
  }
  /// Buffers the bytes that the first read would receive, and returns their count. Settles nothing.
  std::size_t read_ahead(OpenTransport& transport) noexcept;
  /// Reads from the transport at most once. Returns whether the first read has settled.
  bool serve_first(OpenTransport& transport) noexcept;

  bool empty() const noexcept { return reads_.empty(); }
  void start_all() noexcept { reads_.start_all(); }
  std::string_view buffered() const noexcept { return std::string_view(buffer_).substr(start_); }
  void consume(std::size_t size) noexcept;
  /// Called when a read has been withdrawn, or has lost a choice.
  void forget_search() noexcept { searcher_ = nullptr; }
  bool may_serve_from_buffer() const noexcept {
    return !empty() && (end_ || unreported_ != 0 ||
                        (has_bytes() && reads_.first()->wanted.kind != Wanted::Kind::more));
  }
  bool has_bytes() const noexcept { return !buffer_.empty(); }
  void fail_all(const std::exception_ptr& reason) noexcept;
  void cancel_all() noexcept {
    reads_.start_all();
    reads_.cancel_all();
    ahead_ = 0;
  }
  /// Cancels the reads, and returns what is buffered.
  std::string close() noexcept;
  void set_bytes(std::string bytes) noexcept { buffer_ = std::move(bytes); }
  /// The total received from the transport.
  std::uint64_t bytes_received() const noexcept { return bytes_received_; }

 private:
  struct Read final : QueuedWait {
    Read(Site origin, const Wanted& asked)
        : QueuedWait(origin), delimiter(asked.delimiter), wanted(asked) {
      wanted.delimiter = delimiter;
    }

    std::string delimiter;
    Wanted wanted;
  };

  /// Returns how many buffered bytes satisfy `wanted`, or 0. The first `searched` bytes are known
  /// to hold no delimiter.
  std::size_t match(const Wanted& wanted, std::size_t searched) const noexcept;
  void keep(std::string_view bytes);
  // Each of these four returns whether `read` has settled.
  bool serve(Read& read);
  bool serve_from_buffer(Read& read);
  /// If `read` is null, reads ahead into the buffer.
  bool refill(OpenTransport& transport, Read* read, std::size_t most);
  bool fetch_into_pipe(OpenTransport& transport, Read& read);
  void end(Read& read, int error);

  StreamCore& stream_;
  WaitQueue<Read> reads_;
  /// Freed whenever it is empty.
  std::string buffer_;
  std::size_t start_ = 0;
  /// How much of the buffer `searcher_` has looked through.
  std::size_t searched_ = 0;
  const Read* searcher_ = nullptr;
  std::uint64_t bytes_received_ = 0;
  std::size_t ahead_ = 0;
  /// How many of the buffered bytes were read ahead, which the next `read_more` reports.
  std::size_t unreported_ = 0;
  /// Set if the last receive returned end of stream (0) or an error.
  std::optional<int> end_;
  /// True if bytes were dropped for lack of memory. Later reads must fail instead of skipping them.
  bool lost_bytes_ = false;
};

}  // namespace tickloop::detail
