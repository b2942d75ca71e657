// Time as system calls take it. Any thread.
#pragma once

#include <ctime>

#include "tickloop/time.hpp"

namespace tickloop::detail {

inline timespec to_timespec(Duration length) noexcept {
  const auto seconds = std::chrono::floor<std::chrono::seconds>(length);
  return {.tv_sec = seconds.count(), .tv_nsec = (length - seconds).count()};
}

}  // namespace tickloop::detail
