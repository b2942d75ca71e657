// Lets a `Monitor` name the line that was running or blocked. Link `tickloop::stacks`.
#pragma once

#include <memory>

#include "tickloop/monitor.hpp"

namespace tickloop {

/// Returns the value for `MonitorOptions::stacks`. Monitors on any threads may share it.
///
/// The first monitor that uses it installs a handler for a free real-time signal. No sleep or
/// system call of the program returns early because of it. Where a thread cannot be sampled, one
/// line on standard error says why, and reports come without a stack.
std::shared_ptr<StackSampler> stack_sampler();

}  // namespace tickloop
