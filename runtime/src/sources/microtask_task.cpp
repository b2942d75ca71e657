#include "sources/microtask_task.hpp"

#include "sources/last_poll.hpp"
#include "sources/work_sources.hpp"

namespace tickloop::detail {

void run_in_task(Microtask& microtask, Source source) noexcept {
  if (microtask.linked()) return;
  Core& core = *current_core;
  MicrotaskTask task(microtask);
  try {
    if (source == Source::immediate && core.rules.phases) {
      current_sources->immediates.add(TaskInit(std::move(task)), microtask.site);
    } else {
      core.queues.add(source == Source::immediate ? Source::posted : source,
                      TaskInit(std::move(task)), microtask.site);
    }
  } catch (const std::bad_alloc&) {
    microtask.try_unlink();
    core.dispatcher.checkpoint.continue_with(microtask);
  }
}

bool io_is_ready() noexcept try {
  Watchers& watchers = current_sources->watchers;
  if (watchers.any()) watchers.poll_all_if_due();
  return (watchers.any() || !current_core->clock.simulated()) &&
         current_core->queues.size(Source::io) != 0;
} catch (const std::bad_alloc&) {
  return false;
}

}  // namespace tickloop::detail
