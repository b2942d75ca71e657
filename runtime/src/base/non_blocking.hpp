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
  none,      ///< It has O_NONBLOCK of its own, or is a regular file.
  socket,    ///< Each call says that it must not block.
  pipe,      ///< Once it has polled as ready, it takes PIPE_BUF bytes.
  terminal,  ///< It may have less room than that, so it gets O_NONBLOCK during each write.
};

/// Opens what `number` refers to again, with flags of its own, if that is possible.
Descriptor open_again(int number) noexcept;
/// For a descriptor that could not be opened again.
Sharing sharing_of(int number) noexcept;

// As `read` and `writev`.
ssize_t read_some(int number, Sharing sharing, std::span<char> room) noexcept;
ssize_t write_some(int number, Sharing sharing, std::span<const iovec> parts) noexcept;

/// `write` and `splice` have no flag against SIGPIPE, nor against SIGXFSZ at the limit of a file's
/// size. This blocks both on the calling thread while it lives.
class WriteSignalsBlocked {
 public:
  WriteSignalsBlocked() noexcept;
  WriteSignalsBlocked(const WriteSignalsBlocked&) = delete;
  WriteSignalsBlocked& operator=(const WriteSignalsBlocked&) = delete;
  ~WriteSignalsBlocked();

  /// Follows a call that failed with `error`.
  void discard_signal_of(int error) const noexcept;

 private:
  sigset_t before_{};
};

/// Writes "tickloop: " and `text()` as one line to standard error, unless the text is empty or
/// standard error is full.
void report_line(const std::function<std::string()>& text) noexcept;

}  // namespace tickloop::detail
