// The writes of one stream, in order. Loop thread only.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "network/socket.hpp"
#include "port/port.hpp"

namespace tickloop::detail {

class WriteQueue {
 public:
  class Writer {
   public:
    /// As "write to host:80".
    virtual std::string describe_writing() const = 0;
    virtual void on_write_cancelled() noexcept = 0;

   protected:
    ~Writer() = default;
  };

  explicit WriteQueue(Writer& writer) noexcept : writer_(writer) {}
  ~WriteQueue() { fail_all(ECANCELED); }

  /// `ends` makes it a half-close.
  Promise<void> add(std::string bytes, bool ends);
  /// Lets `stop` cancel the latest write, unless that is over.
  void cancel_latest_on(const std::stop_token& stop, Site site) noexcept;

  /// Gives the socket what it takes. `broken` is an error that has ended the connection, or 0, and
  /// this may set it.
  void flush(Socket& socket, int& broken);
  /// If the latest write has failed, takes it out and gives its error number. Otherwise gives 0.
  int take_back_failure() noexcept;
  /// Settles the writes that are over, and says whether there were any.
  bool settle() noexcept;
  void fail_all(int error) noexcept;

  bool empty() const noexcept { return unsent_.empty() && over_.empty(); }
  bool any_unsent() const noexcept { return !unsent_.empty(); }
  bool any_over() const noexcept { return !over_.empty(); }
  /// Whether a promise waits for a write.
  bool any_awaited() const noexcept { return awaited_ != 0; }
  /// Whether a half-close is queued or done.
  bool ended() const noexcept { return ends_ != 0; }
  std::uint64_t bytes_sent() const noexcept { return bytes_sent_; }

 private:
  class Write;
  struct Place : Link {
    Write* write;
  };

  Writer& writer_;
  List<Place> unsent_;
  List<Place> over_;
  std::size_t awaited_ = 0;
  std::size_t ends_ = 0;
  std::uint64_t bytes_sent_ = 0;
};

}  // namespace tickloop::detail
