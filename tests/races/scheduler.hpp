// Runs real threads one at a time, in an order that a seed fixes.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

namespace scheduler {

/// Runs each body on a thread of its own. Ends the process if all that are left block.
void run(std::uint64_t seed, const std::vector<std::function<void()>>& bodies);

/// Prints the seed and `what`, and ends the process.
[[noreturn]] void fail(const char* what);

// These do nothing on a thread that `run` did not start.
void step();
/// A step at which the thread is more likely to be preempted for long.
void step_before_sleep();
void block_on(const void* address);
void wake(const void* address);

}  // namespace scheduler
