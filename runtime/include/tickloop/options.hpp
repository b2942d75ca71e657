// The settings of a loop, and the small value types that its calls take and give.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

#include "tickloop/time.hpp"

namespace tickloop {

/// The place in the user's code that scheduled something. Calls fill it in by default.
using Site = std::source_location;

/// "file.cpp:12", without the file's folder.
std::string to_string(Site site);

/// Whose order of callbacks the loop follows.
enum class Profile : std::uint8_t {
  browser,  ///< Chromium: one task, then a checkpoint.
  node,     ///< Node 20: phases, with a checkpoint after each callback.
  node10,   ///< Node 10: checkpoints between batches, and an await of three ticks.
};

enum class Clock : std::uint8_t {
  steady,
  simulated,  ///< Stands still while anything can run, then jumps to the next deadline.
};

/// What the loop does when it has nothing to run.
enum class Wait : std::uint8_t {
  balanced,  ///< Spins for microseconds while that has been paying off, then sleeps.
  sleep,     ///< Never spins.
  precise,   ///< As `balanced`, but wakes before a deadline and spins up to it.
  spin,      ///< Never sleeps.
};

inline constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

struct LoopOptions {
  Profile profile = Profile::browser;
  Clock clock = Clock::steady;
  Wait wait = Wait::balanced;
  /// On the simulated clock this fixes the whole run.
  std::uint64_t seed = 1;
  /// How many tasks from `Sender`s may wait at once. Each takes 72 bytes.
  std::size_t inbox_capacity = 262'144;
  /// Rendering steps a second, while a frame is wanted.
  double frame_rate = 60;

  // Two ways out of starvation. Real engines have neither.

  /// The most callbacks that one phase runs; the rest wait for the next turn. In a browser the
  /// phases are a batch of due timers, a frame, and a run of `user_blocking` tasks.
  std::size_t phase_cap = unlimited;
  /// The most microtasks and `next_tick` callbacks that one checkpoint runs; the rest wait for the
  /// next checkpoint.
  std::size_t checkpoint_budget = unlimited;
};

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
  script,  ///< No callback of the loop's: the code around `run()`.
};

inline constexpr std::size_t source_count = static_cast<std::size_t>(Source::script) + 1;

enum class PoolLane : std::uint8_t { timers, files, cpu };

inline constexpr std::size_t pool_lane_count = 3;

struct FrameCounts {
  std::uint64_t rendered = 0;
  /// Begun more than half a period after they were due.
  std::uint64_t late = 0;
  /// Periods in which a frame was wanted and none began.
  std::uint64_t dropped = 0;
};

std::string_view to_string(PoolLane lane);
std::string_view to_string(Profile profile);
std::string_view to_string(Source source);

/// The priorities of `scheduler.postTask`. They are strict: a flood of one starves those below it.
enum class Priority : std::uint8_t { user_blocking, user_visible, background };

struct IdleOptions {
  /// If positive, the callback runs after this long even though the loop was never idle.
  Milliseconds timeout{};
};

/// What an idle callback is given.
struct IdleDeadline {
  TimePoint end;
  bool did_timeout = false;

  /// Loop thread only.
  [[nodiscard]] Duration time_remaining() const;
};

enum class PostResult : std::uint8_t {
  accepted,
  full,     ///< `try_post` found the inbox at its capacity.
  stopped,  ///< `post` would have waited for room, and `stop()` has been called.
  closed,   ///< The loop was closed or destroyed.
};

/// Names a timer or another callback that can be cleared. An id that is stale, or made by
/// default, names nothing.
struct CallbackId {
  std::uint32_t index = std::numeric_limits<std::uint32_t>::max();
  std::uint32_t generation = 0;

  friend bool operator==(CallbackId, CallbackId) = default;
};

using TimerId = CallbackId;

/// What `Loop::every` does about the periods that passed during a stall.
enum class Missed : std::uint8_t { skip, catch_up };

/// What `Loop::run_for` does when nothing is ready and some of the budget is left.
enum class WhenIdle : std::uint8_t { wait, leave };

enum class StopReason : std::uint8_t {
  finished,      ///< Nothing referenced is left.
  stopped,       ///< `stop()` was called.
  budget_spent,  ///< `run_for` used its time, or `run_once` its turn.
  idle,          ///< Work remains, but none of it is ready.
};

struct RunResult {
  StopReason reason;
  bool work_remains;
};

/// Something that keeps a loop running or that waits, and where it was made.
struct Waiter {
  std::string what;
  Site site;
};

/// A line for each place.
std::string to_string(const std::vector<Waiter>& waiters);

enum class ShutdownMode : std::uint8_t {
  drain,    ///< Runs until the loop is empty or the deadline, and discards the rest.
  discard,  ///< Runs no callback.
};

struct ShutdownOptions {
  ShutdownMode mode = ShutdownMode::drain;
  /// Also bounds the wait for pool jobs that are running, and for peers to take what was written.
  Duration deadline = std::chrono::seconds(5);
};

struct ShutdownReport {
  /// What was discarded or cancelled, and the coroutines and handlers that waited.
  std::vector<Waiter> left;
};

std::string to_string(const ShutdownReport& report);

}  // namespace tickloop
