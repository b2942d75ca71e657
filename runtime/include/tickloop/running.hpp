// Options and results of the functions that run a loop or shut it down. Any thread.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "tickloop/site.hpp"
#include "tickloop/time.hpp"

namespace tickloop {

/// What `Loop::run_for` does when nothing is ready and some of the budget is left.
enum class WhenIdle : std::uint8_t { wait, leave };

enum class StopReason : std::uint8_t {
  finished,      ///< Nothing keeps the loop alive.
  stopped,       ///< `stop()` was called.
  budget_spent,  ///< `run_for` used its time, or `run_once` its turn.
  idle,          ///< Work remains, but none of it is ready.
  nested,        ///< A step was called during a callback, and did nothing.
};

struct RunResult {
  StopReason reason;
  bool work_remains;
};

enum class ShutdownMode : std::uint8_t {
  drain,    ///< Runs until the loop is empty or the deadline, and discards the rest.
  discard,  ///< Runs no callback.
};

struct ShutdownOptions {
  ShutdownMode mode = ShutdownMode::drain;
  /// Also bounds the wait for pool jobs that are running, and for peers to receive what was
  /// written.
  Duration deadline = std::chrono::seconds(5);
};

struct ShutdownReport {
  /// What was discarded or cancelled, and the coroutines and handlers that waited.
  std::vector<Waiter> left;
};

/// Lists what was left, with source locations.
std::string to_string(const ShutdownReport& report);

}  // namespace tickloop
