// Streams on pipes, terminals and other descriptors that are not our own sockets. Loop thread only.
#pragma once

#include <string>

#include "base/descriptor.hpp"
#include "pool/io_core.hpp"
#include "tickloop/stream.hpp"

namespace tickloop::detail {

enum class PipeKind : std::uint8_t {
  own,     ///< It never blocks, and reads as ended only once it has polled as ready.
  opened,  ///< The same, but an end counts at once.
  shared,  ///< Other programs have its flags too, so it may block unless it has polled as ready.
  socket,  ///< Shared too, but each call can say that it must not block.
};

/// `name` is for errors. If `io` is not null, reading is cancelled when that closes.
Stream pipe_stream(Descriptor descriptor, PipeKind kind, std::string name, IoCore* io, Site site);

/// Whether the poller can wait for a device. Any thread.
bool can_be_polled(int descriptor) noexcept;

}  // namespace tickloop::detail
