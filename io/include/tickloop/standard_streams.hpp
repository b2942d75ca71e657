// Streams on the standard descriptors, and on any other existing descriptor. Loop thread only.
#pragma once

#include "tickloop/io.hpp"
#include "tickloop/stream.hpp"

namespace tickloop {

// Each returns the same stream every time on one loop. It may be a terminal, a pipe, a socket or a
// file; a descriptor that is closed acts as /dev/null. A file is read and written on the loop's
// thread. These streams belong to the whole program: `end` and `close` only wait for the queue, and
// after a failure the next write is attempted as usual.

Stream standard_input(Io& io, Site site = Site::current());
Stream standard_output(Io& io, Site site = Site::current());
Stream standard_error(Io& io, Site site = Site::current());

/// Returns an ordinary stream on any other descriptor. The caller still owns the descriptor, and
/// may close it at any time. `end` half-closes a socket, and `close` leaves it as it is. Throws
/// `std::system_error`.
Stream descriptor_stream(Io& io, int descriptor, Site site = Site::current());

}  // namespace tickloop
