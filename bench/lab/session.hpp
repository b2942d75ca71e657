// The terminal that the lab runs in: Ctrl-C, and a line of progress.
#pragma once

#include <string_view>

namespace lab {

/// From now on the first Ctrl-C asks runs to end early, and the second ends the process.
void catch_interrupt();
/// Any thread.
bool interrupted() noexcept;

/// Replaces the line of progress on stderr, if that is a terminal. Empty text removes it.
void show_progress(std::string_view text);

}  // namespace lab
