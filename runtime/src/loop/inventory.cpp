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

std::vector<Waiter> keeping_alive(const Engine& engine) {
  std::vector<Waiter> things;
  for (std::size_t index = 0; index < source_count; ++index) {
    const auto source = static_cast<Source>(index);
    const auto add_task = [&](const Task& task) {
      // One that stands for a callback with an id is listed below, if it is referenced.
      if (!task.holds<QueuedImmediate>() && !task.holds<Timers::PostedTimer>())
        things.push_back({std::string(to_string(source)) + " task", task.site});
    };
    engine.queue(source).for_each(add_task);
    if (source == Source::posted) engine.inbox->for_each_task(add_task);
  }
  engine.unhandled.for_each(
      [&](const State& /*rejected*/) { things.push_back({"unreported rejection", Site()}); });
  engine.ticks.for_each(
      [&](const Job& job) { things.push_back({"next_tick callback", job.site}); });
  engine.microtasks.for_each([&](const Job& job) {
    if (job.describe() != nullptr) things.push_back({"microtask", job.site});
  });
  engine.table.for_each([&](CallbackId id) {
    constexpr std::array names{"timer",
                               "message in flight",
                               "repeating timer",
                               "repeating timer",
                               "timeout",
                               "interval",
                               "",
                               "immediate",
                               "animation frame callback",
                               "idle callback",
                               "idle phase hook",
                               "prepare hook"};
    if (engine.table.referenced(id))
      things.push_back(
          {names.at(static_cast<std::size_t>(engine.table.kind(id))), engine.table.task(id).site});
  });
  engine.holds.for_each([&](const Hold& hold) {
    if (hold.referenced()) things.push_back({hold.describe(), hold.site()});
  });
  for (const auto& [lease, site] : engine.senders) {
    if (!lease.expired() && !engine.inbox->closed()) things.push_back({"Sender", site});
  }
  return things;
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

std::string tickloop::to_string(const std::vector<Waiter>& waiters) {
  return waiters.empty() ? "nothing" : detail::describe("waiting:", waiters);
}
