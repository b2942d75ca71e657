// The settings of a loop. Any thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>

namespace tickloop {

/// Which engine's order of callbacks the loop follows.
enum class Profile : std::uint8_t {
  browser,  ///< Chromium: one task, then a checkpoint.
  node,     ///< Node 20: phases, with a checkpoint after each callback.
  node10,   ///< Node 10: checkpoints between batches, and an await of three ticks.
};

/// Returns the enumerator's name.
std::string_view to_string(Profile profile);

enum class Clock : std::uint8_t {
  steady,
  simulated,  ///< Stands still while anything can run, then jumps to the next deadline.
};

/// What the loop does when it has nothing to run.
enum class Wait : std::uint8_t {
  balanced,  ///< Spins for microseconds while that has been paying off, but never for a deadline.
  sleep,     ///< Never spins.
  precise,   ///< As `balanced`, but wakes before a deadline and spins up to it.
  spin,      ///< Never sleeps.
};

inline constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

struct LoopOptions {
  Profile profile = Profile::browser;
  Clock clock = Clock::steady;
  Wait wait = Wait::balanced;
  /// On the simulated clock, the same seed replays the same run.
  std::uint64_t seed = 1;
  /// How many tasks from `Sender`s may be queued at once. The inbox is also full when its tasks
  /// occupy 128 bytes times this number, or 1 MiB if that is more.
  std::size_t inbox_capacity = 262'144;
  /// Rendering steps per second, while frames are requested.
  double frame_rate = 60;

  // Two ways out of starvation. Real engines have neither.

  /// The most callbacks that one phase runs; the rest wait for the next turn. In a browser the
  /// phases are a batch of due timers, a frame, and a run of `user_blocking` tasks.
  std::size_t phase_cap = unlimited;
  /// The most microtasks and `next_tick` callbacks that one checkpoint runs; the rest wait for the
  /// next checkpoint.
  std::size_t checkpoint_budget = unlimited;
};

}  // namespace tickloop
