#include "core/inventory.hpp"

#include <array>
#include <map>

#include "core/callback_task.hpp"
#include "core/source_table.hpp"
#include "tickloop/options.hpp"
#include "tickloop/running.hpp"
#include "tickloop/site.hpp"
#include "tickloop/source.hpp"

namespace tickloop::detail {

std::vector<Waiter> waiters_of(const Core& core) {
  std::vector<Waiter> waiters;
  core.owners.root.for_each_work([&](const Work& work) {
    if (work.listed_as() != nullptr && work.is_waiting())
      waiters.push_back({work.listed_as(), work.site});
  });
  return waiters;
}

std::vector<Waiter> keeping_alive(const Core& core) {
  std::vector<Waiter> things;
  for (std::size_t index = 0; index < source_count; ++index) {
    const auto source = static_cast<Source>(index);
    const auto add_task = [&](const Task& task) {
      // A `CallbackTask` is listed below as its callback, if the callback is referenced.
      if (!task.holds<CallbackTask>())
        things.push_back({std::string(to_string(source)) + " task", task.site});
    };
    core.queues.local(source).for_each(add_task);
    if (source == Source::posted) core.mailbox->posts.for_each_task(add_task);
  }
  core.promises.unhandled.for_each([&](const PromiseState& /*rejected*/) {
    things.push_back({"unreported rejection", Site()});
  });
  core.promises.ticks.for_each([&](const Microtask& microtask) {
    things.push_back({"next_tick callback", microtask.site});
  });
  core.promises.microtasks.for_each([&](Microtask& microtask) {
    if (microtask.listed_as() != nullptr) things.push_back({"microtask", microtask.site});
  });
  for (const Owner* owner : {&core.owners.root, &core.owners.nobody}) {
    owner->for_each_work([&](const Work& work) {
      if (std::string what = work.keeps_loop_alive_as(); !what.empty())
        things.push_back({std::move(what), work.site});
    });
  }
  const CallbackTable& callbacks = core.callbacks;
  callbacks.for_each([&](CallbackId id) {
    if (callbacks.referenced(id))
      things.push_back({name_of(callbacks.kind(id)), callbacks.task(id).site});
  });
  core.resources.all.for_each([&](const LoopResource& resource) {
    if (resource.referenced()) things.push_back({resource.describe(), resource.site()});
  });
  for (const auto& [lease, site] : core.mailbox->senders()) {
    if (!lease.expired() && !core.mailbox->posts.closed()) things.push_back({"Sender", site});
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

namespace tickloop {

std::string_view to_string(PoolLane lane) {
  constexpr std::array names{"timers", "files", "cpu"};
  return names.at(static_cast<std::size_t>(lane));
}

std::string_view to_string(Profile profile) {
  constexpr std::array names{"browser", "node", "node10"};
  return names.at(static_cast<std::size_t>(profile));
}

std::string_view to_string(Source source) {
  return detail::first_row_of(detail::bit_of(source)).name;
}

std::string to_string(const std::vector<Waiter>& waiters) {
  return waiters.empty() ? "nothing" : detail::describe("waiting:", waiters);
}

std::string to_string(const ShutdownReport& report) {
  return report.left.empty() ? "nothing was left"
                             : detail::describe("left at shutdown:", report.left);
}

}  // namespace tickloop
