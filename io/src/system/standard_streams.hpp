// What the rest of the library needs of the standard streams. Loop thread only.
#pragma once

#include <optional>

#include "tickloop/promise.hpp"

namespace tickloop::detail {

/// Sends what this loop has queued for standard output and standard error. Returns a promise that
/// fulfils once that has been taken, unless it has been already.
std::optional<Promise<void>> flush_standard_streams(const std::stop_token& stop, Site site);

}  // namespace tickloop::detail
