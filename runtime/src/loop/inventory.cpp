#include "loop/inventory.hpp"

#include <map>

#include "tickloop/promise.hpp"

namespace tickloop::detail {

std::vector<Waiter> waiters_of(const Engine& engine) {
  std::vector<Waiter> waiters;
  engine.awaited.for_each([&](const State& state) {
    state.reactions().for_each([&](const Job& job) {
      if (const char* what = job.describe()) waiters.push_back({what, job.site});
    });
  });
  return waiters;
}

std::string describe(std::string_view heading, const std::vector<Waiter>& waiters) {
  if (waiters.empty()) return {};
  std::map<std::string, std::size_t> counts;
  for (const Waiter& waiter : waiters) ++counts[waiter.what + " at " + to_string(waiter.site)];
  std::string text(heading);
  for (const auto& [line, count] : counts) {
    text += "\n  " + line;
    if (count > 1) text += " (" + std::to_string(count) + " times)";
  }
  return text;
}

}  // namespace tickloop::detail
