// How a loop begins and ends, and what keeps it alive.
#include "loop/engine.hpp"

#include <algorithm>
#include <stdexcept>

#include "inbox/thread_lanes.hpp"

namespace tickloop::detail {
namespace {

LoopOptions checked(const LoopOptions& options) {
  if (current_loop != nullptr) misuse("this thread already has a Loop");
  if (options.inbox_capacity == 0)
    throw std::invalid_argument("tickloop: inbox_capacity must be at least 1");
  if (options.phase_cap == 0 || options.checkpoint_budget == 0) {
    throw std::invalid_argument("tickloop: phase_cap and checkpoint_budget must be at least 1");
  }
  return options;
}

}  // namespace

Engine::Engine(const LoopOptions& settings)
    : options(checked(settings)),
      rules(rules_of(options.profile)),
      mailbox(std::make_shared<Mailbox>(options.inbox_capacity)),
      clock(options.clock, mailbox->stamper),
      turn_(rules.phases ? make_node_turn(*this) : make_browser_turn(*this)) {
  inbox = &mailbox->posts;
  if (options.wait != Wait::sleep && has_second_cpu()) inbox->allow_lingering();
  slow_await = rules.slow_await;
  current_loop = this;
}

Engine::~Engine() {
  poller.rise();
  stop_borrowing(std::nullopt);
  mailbox->posts.abandon();
  while (!spared_.empty()) spared_.pop_front().drop();
  do {
    for_each_hold([](Hold& hold) { hold.end_with_loop(); });
    for_each_hold([](Hold& hold) { hold.see_off(never); });
    hooks = {};
    frames.set_hook(nullptr, Site());
  } while (discard() || !holds.empty());
  mailbox->completions.abandon();
  sequencer.discard();
  mailbox->expiries.abandon();
  while (discard()) {
  }
  current_loop = nullptr;
  forget_abandoned_lanes();
}

bool Engine::stop_borrowing(std::optional<TimePoint> deadline) noexcept {
  bool ended = true;
  for_each_hold([&](Hold& hold) { ended = hold.stop_borrowing(deadline) && ended; });
  return ended;
}

// A destructor may schedule more, so the caller repeats this until it finds nothing.
bool Engine::discard() noexcept {
  bool found = false;
  table.for_each([&](CallbackId id) { found = clear(id) || found; });
  for (std::size_t index = 0; index < source_count; ++index) {
    const auto from = static_cast<Source>(index);
    for (; !queue(from).empty(); found = true) dequeue(from).destroy();
  }
  posted_callbacks = queued_immediates = 0;
  timers.discard_batch();
  frames.discard();
  found = checkpoint.discard() || found;
  List<Job> waiters;
  take_waiters(waiters);
  found = found || !waiters.empty();
  while (!waiters.empty()) waiters.pop_front().drop();
  if (found) return true;
  // Only now, since what is left may keep alive the captures of a coroutine that was waiting.
  if (awaited.empty() || !spared_.empty()) return false;
  while (!awaited.empty()) awaited.front().abandon();
  return true;
}

void Engine::take_waiters(List<Job>& waiters) noexcept {
  List<State> states;
  states.splice(awaited);
  while (!states.empty()) {
    State& state = states.pop_front();
    state.move_waiters_to(waiters);
    if (!state.reactions().empty()) awaited.push_back(state);
  }
}

bool Engine::alive_otherwise() const noexcept {
  // Partner: the end of a `Sender`. Read first, so that its last post is seen below.
  if (mailbox->senders.load(std::memory_order_acquire) != 0 && !mailbox->posts.closed())
    return true;
  return waiting(Source::posted) > posted_callbacks ||
         queue(Source::immediate).size() > queued_immediates || checkpoint.has_work() ||
         frames.under_way() || (occupied & ~bit_of(Source::immediate)) != 0;
}

bool Engine::has_ready_work() const noexcept {
  return any_queued() || checkpoint.has_work() || timers.in_batch() || frames.under_way() ||
         phase_hooks.forbid_waiting() || mailbox->posts.backlog() != 0 ||
         mailbox->completions.backlog() != 0 || sequencer.has_next();
}

void deadlines_changed(Queues& loop) noexcept { static_cast<Engine&>(loop).deadlines_changed(); }

void QueuedImmediate::operator()() const {
  --(engine->rules.phases ? engine->queued_immediates : engine->posted_callbacks);
  engine->source = engine->table.live(id) ? Source::immediate : Source::script;
  if (engine->table.live(id)) engine->table.run(id);
}

CallbackId Engine::start_immediate(TaskInit callback, Site site) {
  const CallbackId id = table.add(callback, site, Kind::immediate, true);
  const QueuedImmediate task{this, id};
  try {
    if (rules.phases) {
      enqueue(Source::immediate, task, site);
    } else {
      post(task, site, Admission::ignore_close);
    }
  } catch (...) {
    table.remove(id);
    throw;
  }
  ++(rules.phases ? queued_immediates : posted_callbacks);
  return id;
}

bool Engine::clear_any(CallbackId id) noexcept {
  if (!table.live(id)) return false;
  const Kind kind = table.kind(id);
  if (kind == Kind::delay_list) return false;
  if (is_timer(kind)) {
    timers.clear(id);
  } else {
    if (kind == Kind::idle) idle.clear_timeout_of(id);
    table.remove(id);
  }
  if (probe != nullptr) [[unlikely]] {
    if (!running) timers.sharpen();
    probe->deadlines_changed();
  }
  return true;
}

void Engine::set_referenced(CallbackId id, bool referenced) noexcept {
  table.set_referenced(id, referenced);
  if (referenced && has_ready_work()) alert_host();
  deadlines_changed();
}

bool Engine::has_surplus() const noexcept {
  return heap.has_surplus() || table.has_surplus() || mailbox->posts.has_surplus() ||
         mailbox->completions.has_surplus();
}

void Engine::trim() noexcept {
  heap.trim();
  table.trim();
  mailbox->posts.trim();
  mailbox->completions.trim();
}

}  // namespace tickloop::detail
