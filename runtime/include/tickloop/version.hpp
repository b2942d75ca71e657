// The version of these headers. The build reads the project's version from here.
#pragma once

#define TICKLOOP_VERSION_MAJOR 0
#define TICKLOOP_VERSION_MINOR 3
#define TICKLOOP_VERSION_PATCH 0

/// For comparisons in `#if`: version 1.2.3 is 10203.
#define TICKLOOP_VERSION \
  (TICKLOOP_VERSION_MAJOR * 10000 + TICKLOOP_VERSION_MINOR * 100 + TICKLOOP_VERSION_PATCH)

namespace tickloop {

/// Returns the version of the library that is linked, such as "1.2.3". With a shared library, the
/// last number may differ from that of the headers.
[[nodiscard]] const char* version() noexcept;

}  // namespace tickloop
