#pragma once

#include <cstdint>

namespace bench {

/// Calls of `operator new` on this thread.
inline thread_local std::int64_t allocations = 0;

}  // namespace bench
