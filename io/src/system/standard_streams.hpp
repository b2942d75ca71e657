// What the rest of the library needs of the standard streams. Loop thread only.
#pragma once

#include <optional>

#include "tickloop/promise.hpp"

namespace tickloop::detail {

/// Sends what this loop has queued for standard output, standard error or both. Returns a promise
/// that fulfils once the bytes are written, or `nullopt` if they already are.
std::optional<Promise<void>> flush_standard_streams(bool output, bool errors,
                                                    const std::stop_token& stop, Site site);

}  // namespace tickloop::detail
