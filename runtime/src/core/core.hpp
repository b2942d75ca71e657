// The state that every source of work builds on. It does not depend on any source, schedule or way
// of waiting. Loop thread only.
#pragma once

#include <memory>

#include "core/agenda.hpp"
#include "core/dispatcher.hpp"
#include "core/replay.hpp"
#include "core/resource.hpp"
#include "core/rules.hpp"
#include "core/task_queues.hpp"
#include "promise/owner_tree.hpp"

namespace tickloop::detail {

struct Core {
  explicit Core(const LoopOptions& options)
      : rules{options},
        mailbox(std::make_shared<Mailbox>(options.inbox_capacity, options.clock)),
        replay(options.seed, clock),
        // On the simulated clock, the `Sequencer` delivers completions in the seed's order.
        agenda(promises, *mailbox, clock.simulated() ? nullptr : &mailbox->completions) {
    promises.slow_await = rules.slow_await;
  }

  const Rules rules;
  const std::shared_ptr<Mailbox> mailbox;
  LoopClock& clock = mailbox->clock;
  Replay replay;
  PromiseContext promises;
  OwnerTree owners{promises};
  Agenda agenda;
  TaskQueues queues{promises, agenda, mailbox->posts};
  CallbackTable callbacks{agenda.alive_count};
  Dispatcher dispatcher{promises, agenda, queues, rules, replay};
  Resources resources;
};

[[gnu::tls_model("initial-exec")]] extern constinit thread_local Core* current_core;

/// Throws `std::logic_error` on a thread that has no loop.
inline Core& this_core() {
  static_cast<void>(this_context());
  return *current_core;
}

}  // namespace tickloop::detail
