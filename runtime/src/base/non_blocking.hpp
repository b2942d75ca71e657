// Reads and writes that never block and raise no signal, on a descriptor whose flags other programs
// may share. Any thread.
#pragma once

#include <sys/uio.h>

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

/// Writes "tickloop: " and `text()` as one line to standard error, or drops it if that is full.
void report_line(const std::function<std::string()>& text) noexcept;

}  // namespace tickloop::detail
