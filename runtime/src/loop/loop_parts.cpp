#include "loop/loop_parts.hpp"

#include <stdexcept>

#include "core/inventory.hpp"
#include "core/teardown.hpp"
#include "inbox/inbox.hpp"
#include "sources/microtask_task.hpp"

namespace tickloop::detail {
namespace {

LoopOptions checked(const LoopOptions& options) {
  if (current_context != nullptr) misuse("this thread already has a Loop");
  if (options.inbox_capacity == 0)
    throw std::invalid_argument("tickloop: inbox_capacity must be at least 1");
  if (options.phase_cap == 0 || options.checkpoint_budget == 0) {
    throw std::invalid_argument("tickloop: phase_cap and checkpoint_budget must be at least 1");
  }
  return options;
}

}  // namespace

LoopParts::LoopParts(const LoopOptions& options) : core(checked(options)) {
  if (options.wait != Wait::sleep && has_second_cpu()) core.mailbox->posts.allow_pauses();
  if (core.rules.phases) {
    // As in Node, queue an empty immediate, so that the loop runs the work that the exception left
    // undone.
    core.dispatcher.hooks.after_error = [] {
      current_sources->immediates.add(TaskInit([] {}), Site());
    };
  } else {
    core.promises.on_handled_late = []() noexcept {
      try {
        current_core->dispatcher.checkpoint.queue_late_reports();
      } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it only informs
      }
    };
  }
  core.owners.run_later = [](Microtask& step) noexcept { run_in_task(step, Source::immediate); };
  core.promises.recent_time.renew = [](RecentTime& recent) noexcept {
    const TimePoint before = std::exchange(recent.time, current_core->clock.now());
    const bool is_busy = recent.time - before < 100us && !current_core->clock.simulated();
    recent.uses_left = recent.uses = is_busy ? std::min(2 * recent.uses, 128U) : 1;
  };
  current_context = &core.promises;
  current_core = &core;
  current_sources = &sources;
  tear_down_at_exit();
}

LoopParts::~LoopParts() {
  scheduler.leave_outer_loop();
  core.owners.root.doom({"the end of its Loop"});
  end_borrowing_work(std::nullopt);
  core.mailbox->posts.abandon();
  if (spared_.dead()) spared_.destroy_work();
  core.promises.microtasks.splice(spared_microtasks_);
  do {
    core.owners.root.destroy_work();  // The work's destructors may still write.
    core.resources.grace = Teardown::run(Teardown::Of::loop, core.resources.grace);
    core.resources.for_each([](LoopResource& each) { each.on_loop_destroyed(); });
    core.dispatcher.hooks = {};
    sources.frames.set_hook(nullptr, Site());
    scheduler.set_before_exit(nullptr, Site());
  } while (discard() || !core.resources.all.empty());
  core.mailbox->completions.abandon();
  if (sources.sequencer) sources.sequencer->delete_given_up();
  core.mailbox->wake_ups.abandon();
  core.owners.nobody.doom({"the end of its Loop"});
  while (core.owners.nobody.destroy_work(), discard()) {
  }
  current_context = nullptr;
  current_core = nullptr;
  current_sources = nullptr;
  forget_abandoned_queues();
}

ShutdownReport LoopParts::shut_down(const ShutdownOptions& settings, Site site) {
  if (core.dispatcher.running)
    misuse(
        "a callback cannot shut the loop down; call stop(), then shutdown() after run() returns");
  const Duration allowed = Delay(settings.deadline).length();
  const TimePoint real_end = later(std::chrono::steady_clock::now(), allowed);
  Inbox& posts = core.mailbox->posts;
  posts.close();
  scheduler.cancel_stop();
  if (settings.mode == ShutdownMode::drain) {
    draining_inbox = &posts;
    const OnExit drained([] { draining_inbox = nullptr; });
    scheduler.run({.site = site, .end = later(core.clock.now(), allowed), .real_end = real_end});
  }

  ShutdownReport report{keeping_alive(core)};
  for (Waiter& waiter : waiters_of(core)) report.left.push_back(std::move(waiter));
  Owner& root = core.owners.root;
  const Ending ending{"the shutdown", site};
  root.doom(ending);
  if (!end_borrowing_work(real_end)) {
    spared_.doom(ending);
    root.hand_work_to(spared_);
  }
  do {
    core.resources.for_each([](LoopResource& each) { each.on_shutdown(); });
    Teardown::run(Teardown::Of::shutdown,
                  std::max(real_end - std::chrono::steady_clock::now(), Duration::zero()));
  } while (posts.discard() + (discard() ? 1 : 0) != 0);
  if (sources.sequencer) sources.sequencer->take_arrivals();
  core.resources.refused_writes = {};
  root.revive();
  scheduler.reset();
  return report;
}

bool LoopParts::end_borrowing_work(std::optional<TimePoint> deadline) noexcept {
  bool ended = true;
  core.resources.for_each(
      [&](LoopResource& each) { ended = each.end_borrowing_work(deadline) && ended; });
  return ended;
}

// A destructor may schedule more, so the caller repeats this until it finds nothing.
bool LoopParts::discard() noexcept {
  bool found = sources.discard();
  found = core.queues.discard() || found;
  Owner& root = core.owners.root;
  const bool had_work = root.has_work();
  found = (root.destroy_work() && had_work) || found;
  destroy_dying_owners();
  if (spared_.has_work()) spared_microtasks_.splice(core.promises.microtasks);
  return core.dispatcher.checkpoint.discard() || found;
}

}  // namespace tickloop::detail
