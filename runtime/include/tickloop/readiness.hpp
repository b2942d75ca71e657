// Waits until a descriptor is ready, for C libraries that do their own reading and writing. Loop
// thread only.
#pragma once

#include <stop_token>

#include "tickloop/promise.hpp"

namespace tickloop {

// Each fulfils in an I/O task, when the descriptor is ready or has a hang-up or an error, and keeps
// the loop alive until then. Any number may be pending on one descriptor, which must stay open
// until they have settled or been dropped. They reject with a `std::system_error` if the descriptor
// is not open, or if it has a `Watch` or belongs to a `Stream`.

[[nodiscard]] Promise<void> readable(int descriptor, const std::stop_token& stop = {},
                                     Site site = Site::current());
[[nodiscard]] Promise<void> writable(int descriptor, const std::stop_token& stop = {},
                                     Site site = Site::current());

}  // namespace tickloop
