// The terminal that the lab runs in: Ctrl-C, a line of progress, and errors.
#pragma once

#include <string>
#include <string_view>

namespace tickloop::lab {

/// From now on the first Ctrl-C asks runs to end early, and the second ends the process.
void catch_interrupt();
/// Any thread.
bool interrupted() noexcept;

/// Replaces the line of progress on stderr, if that is a terminal. Empty text removes it.
void show_progress(std::string_view text);

/// Prints `message` on stderr, after the program's name.
void show_error(const std::string& message);
/// For a fault in a queue or workload, whose threads cannot be made to stop. Prints `reason` and
/// ends the process with status 1. Any thread.
[[noreturn]] void abandon(const std::string& reason);
/// The same, inside a handler: says that `culprit` threw, and what.
[[noreturn]] void abandon_for_exception(const std::string& culprit);

}  // namespace tickloop::lab
