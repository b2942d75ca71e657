// Reads and writes that never block and raise no signal, on a descriptor whose flags other programs
// may share. Any thread.
#pragma once

#include <sys/uio.h>

#include <csignal>
#include <cstdint>
#include <functional>
#include <span>

#include "base/descriptor.hpp"

namespace tickloop::detail {

/// How a descriptor is kept from blocking.
enum class Sharing : std::uint8_t {
  none,      ///< The descriptor has its own O_NONBLOCK, or is a regular file.
  socket,    ///< Each call passes MSG_DONTWAIT.
  pipe,      ///< Polled first. A pipe that polls as writable accepts PIPE_BUF bytes.
  terminal,  ///< May have less room than PIPE_BUF, so O_NONBLOCK is set during each write.
};

/// Reopens the pipe or terminal behind `number`, so that it has its own flags. Returns an invalid
/// descriptor if that is not possible.
Descriptor open_again(int number) noexcept;
/// Returns how to keep a descriptor from blocking when `open_again` has failed.
Sharing sharing_of(int number) noexcept;

// Like `read` and `writev`.
ssize_t read_some(int number, Sharing sharing, std::span<char> room) noexcept;
ssize_t write_some(int number, Sharing sharing, std::span<const iovec> parts) noexcept;

/// `write` and `splice` have no flag to suppress SIGPIPE, or SIGXFSZ at the file size limit. This
/// guard blocks both signals on the calling thread for its lifetime.
class WriteSignalsBlocked {
 public:
  WriteSignalsBlocked() noexcept;
  WriteSignalsBlocked(const WriteSignalsBlocked&) = delete;
  WriteSignalsBlocked& operator=(const WriteSignalsBlocked&) = delete;
  ~WriteSignalsBlocked();

  /// Called after a write has failed with `error`. Discards the signal that the write raised, if
  /// any.
  void discard_signal_of(int error) const noexcept;

 private:
  sigset_t before_{};
};

/// Writes "tickloop: " and `text()` as one line to standard error, unless the text is empty or
/// standard error is full.
void report_line(const std::function<std::string()>& text) noexcept;

}  // namespace tickloop::detail
