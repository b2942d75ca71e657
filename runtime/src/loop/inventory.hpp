// Lists what waits in a loop, for people to read. Loop thread only.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "loop/engine.hpp"

namespace tickloop::detail {

std::vector<Waiter> waiters_of(const Engine& engine);

std::vector<Waiter> keeping_alive(const Engine& engine);

/// `heading` and a line for each place, or nothing if there are none.
std::string describe(std::string_view heading, const std::vector<Waiter>& waiters);

}  // namespace tickloop::detail
