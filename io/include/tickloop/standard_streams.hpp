// Streams on descriptors that the process has been given. Loop thread only.
#pragma once

#include "tickloop/io.hpp"
#include "tickloop/stream.hpp"

namespace tickloop {

// Each gives the same stream every time, until that is closed. It may be a terminal, a pipe, a
// socket or a file; one that is closed acts as /dev/null. The descriptor's flags never change, and
// closing the stream leaves it open. A file is read and written on the loop's thread.

Stream standard_input(Io& io, Site site = Site::current());
Stream standard_output(Io& io, Site site = Site::current());
Stream standard_error(Io& io, Site site = Site::current());

/// The same for any other descriptor, which stays the caller's to close, at any time. Throws
/// `std::system_error`.
Stream descriptor_stream(Io& io, int descriptor, Site site = Site::current());

}  // namespace tickloop
