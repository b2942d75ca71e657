// Places in the user's code, by which the loop names what waits. Any thread.
#pragma once

#include <source_location>
#include <string>
#include <vector>

namespace tickloop {

/// The place in the user's code that scheduled something. Calls fill it in by default.
using Site = std::source_location;

/// "file.cpp:12", without the file's folder.
std::string to_string(Site site);

/// Something that keeps a loop running or that waits, and where it was made.
struct Waiter {
  std::string what;
  Site site;
};

/// A line for each place.
std::string to_string(const std::vector<Waiter>& waiters);

}  // namespace tickloop
