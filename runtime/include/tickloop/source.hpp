// Task sources, priorities, and the result of a post. Any thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace tickloop {

/// The queue that a callback came from.
enum class Source : std::uint8_t {
  timer,
  io,
  posted,
  user_blocking,
  background,
  input,
  immediate,
  pending,
  hook,  ///< Node's idle and prepare phases.
  close,
  frame,
  idle,
  // What `scheduler_yield` resumes, at each priority.
  user_blocking_yield,
  user_visible_yield,
  background_yield,
  script,  ///< Not a callback: the code around `run()`.
};

inline constexpr std::size_t source_count = static_cast<std::size_t>(Source::script) + 1;

/// Returns the name that reports and snapshots use.
std::string_view to_string(Source source);

/// The groups of threads in a `WorkerPool`.
enum class PoolLane : std::uint8_t { timers, files, cpu };

inline constexpr std::size_t pool_lane_count = 3;

/// Returns the enumerator's name.
std::string_view to_string(PoolLane lane);

/// The priorities of `scheduler.postTask`. They are strict: a flood of one starves those below it.
enum class Priority : std::uint8_t { user_blocking, user_visible, background };

enum class PostResult : std::uint8_t {
  accepted,
  full,     ///< `try_post` found the inbox at its capacity.
  stopped,  ///< `post` would have waited for room, and `stop()` has been called.
  closed,   ///< The loop was closed or destroyed.
};

}  // namespace tickloop
