// Chains of coroutines that await each other: what they wait for, and which an error has passed
// through.
#pragma once

#include <cstddef>
#include <exception>
#include <string>
#include <vector>

#include "tickloop/site.hpp"
#include "tickloop/time.hpp"

namespace tickloop {

/// A coroutine, a promise handler, a combinator, a scope, or the wait at the end of a chain.
struct AwaitStep {
  /// The coroutine's function, or else a description such as "with_timeout" or "Semaphore".
  std::string name;
  /// A coroutine's `co_await`, or the call that made the step. Its line is 0 if there is none.
  Site site;
  /// The coroutine's latest `tickloop::label`.
  std::string label;
  /// How long a coroutine or a handler has been in its current wait.
  Duration age{};
};

/// Returns one line: `order "17" (app.cpp:12) > price (:10)`. It does not repeat a file or a line.
std::string to_string(const std::vector<AwaitStep>& steps);

/// One path from work that nothing awaits down to the operation that it is waiting for.
struct AwaitChain {
  /// The owner of the first step, such as "the loop" or "Scope at app.cpp:30".
  std::string owner;
  /// The outermost comes first. Of a longer path, only the innermost 64 steps are listed.
  std::vector<AwaitStep> steps;
  /// How many paths have this owner, and steps with these sites and labels.
  std::size_t count = 0;
  /// How long the innermost wait has lasted. This and the steps are those of the oldest path.
  Duration age{};
};

/// Returns one line: `order "17" (app.cpp:12) > price (:10) > Semaphore, 4.2 s`.
std::string to_string(const AwaitChain& chain);
/// Returns a line for each chain, under a line for each owner.
std::string to_string(const std::vector<AwaitChain>& tree);

/// Returns the coroutines that `reason` has escaped from, outermost first, each at the `co_await`
/// that threw it. The last step is where it was thrown: a coroutine, a handler or a job. A
/// coroutine that threw it without a `co_await` has the line at which its function begins or ends.
///
/// Each source location is listed once, and there are at most 64. Any thread.
std::vector<AwaitStep> origin_of(const std::exception_ptr& reason);

}  // namespace tickloop
