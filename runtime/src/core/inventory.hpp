// Names and lists what waits in a loop, for people to read. Loop thread only.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/core.hpp"

namespace tickloop::detail {

std::vector<Waiter> waiters_of(const Core& core);

std::vector<Waiter> keeping_alive(const Core& core);

/// Returns `heading` and a line for each distinct waiter, or an empty string if there are none.
std::string describe(std::string_view heading, const std::vector<Waiter>& waiters);

}  // namespace tickloop::detail
