// Lets a `Monitor` name the line that was running or blocked. Link `tickloop::stacks`.
#pragma once

#include <memory>

#include "tickloop/monitor.hpp"

namespace tickloop {

/// Returns the value for `MonitorOptions::stacks`. Monitors on any threads may share it.
///
/// The first monitor that uses it installs a handler for SIGURG, or for a real-time signal if
/// that is taken. It interrupts no sleep or read of a thread that leaves it unblocked. Where a
/// thread cannot be sampled, one line on standard error says why, and reports come without a stack.
std::shared_ptr<StackSampler> stack_sampler();

}  // namespace tickloop
