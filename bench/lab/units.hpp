// Rates, times and sizes as people type and read them.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tickloop/time.hpp>

namespace tickloop::lab {

namespace tl = tickloop;

/// A mistake in the command or its files. The lab says so and exits with 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

std::string lower_case(std::string text);

// Each throws a `UsageError` that says what it expected.

/// "500k", "2M", "1e6", "10,000/s".
double parse_count(std::string_view text);
/// "250us", "1.5 s", "2min". Only zero may go without a unit.
tl::Duration parse_time(std::string_view text);
/// "64", "4k", "1MiB". A k is 1,024.
double parse_size(std::string_view text);

/// Three significant digits: "1.25M".
std::string show_count(double count);
std::string show_time(double nanoseconds);

}  // namespace tickloop::lab
