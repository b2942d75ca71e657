// `Loop` checks its caller and its arguments, and passes each call on to the engine.
#include "tickloop/loop.hpp"

#include <stdexcept>
#include <string>

#include "loop/engine.hpp"
#include "loop/inventory.hpp"
#include "tickloop/detail/process.hpp"

namespace tickloop {

using detail::Engine;
using detail::engine_of;
using detail::TaskInit;

namespace detail {

[[gnu::tls_model("initial-exec")]] constinit thread_local LoopState* current_loop = nullptr;

void misuse(const char* message) { throw std::logic_error(std::string("tickloop: ") + message); }

constexpr const char* how_to_share =
    "A host and a plugin must share one copy: link both to the shared library, or link the host "
    "with -rdynamic";

void wrong_thread(const char* message) {
  throw std::logic_error(
      std::string("tickloop: ") + message +
      ". If this is the loop's thread, the process has two copies of tickloop. " + how_to_share);
}

Engine& engine_of(const Loop& loop) {
  static_cast<void>(loop.own());
  return Engine::current();
}

}  // namespace detail

namespace {

/// What the copies of one `Sender` share. While it lives, the loop keeps running.
class SenderLease {
 public:
  explicit SenderLease(std::shared_ptr<detail::Mailbox> mailbox) noexcept
      : mailbox_(std::move(mailbox)) {
    mailbox_->senders.fetch_add(1, std::memory_order_relaxed);
  }
  SenderLease(const SenderLease&) = delete;
  SenderLease& operator=(const SenderLease&) = delete;
  ~SenderLease() {
    // Partner: `Engine::alive`.
    if (mailbox_->senders.fetch_sub(1, std::memory_order_release) == 1) mailbox_->parker.unpark();
  }

 private:
  std::shared_ptr<detail::Mailbox> mailbox_;
};

/// Makes the promise of `run_until` count as handled, for as long as the call lasts.
class Goal final : public detail::Job {
 public:
  Goal(detail::State& state, Site origin) noexcept : Job(origin), state_(state) {
    state.attach(*this);
  }
  ~Goal() { state_.withdraw(*this); }

  void run() override {}
  void drop() noexcept override {}

 private:
  detail::State& state_;
};

}  // namespace

Loop::Loop(LoopOptions options) : queues_(new Engine(options)) {}

Loop::~Loop() {
  auto* engine = static_cast<Engine*>(queues_);
  if (detail::current_loop != queues_ || engine->running) {
    detail::abort_unless_exiting("a Loop", "while running, or on a thread other than its own");
    return;
  }
  delete engine;
}

void Loop::refuse_caller() const {
  if (static_cast<const Engine*>(queues_)->thread != std::this_thread::get_id())
    detail::misuse("a Loop was called from a thread other than its own; use loop.sender()");
  throw std::logic_error(
      std::string("tickloop: this Loop was made by another copy of tickloop in this process. ") +
      detail::how_to_share);
}

RunResult Loop::run(Site site) { return engine_of(*this).run({.site = site}); }

RunResult Loop::run_once(Site site) {
  return engine_of(*this).run({.site = site, .when_idle = WhenIdle::leave, .one_turn = true});
}

RunResult Loop::run_for(Delay budget, WhenIdle when_idle, Site site) {
  return engine_of(*this).run(
      {.site = site, .end = detail::later(now(), budget.length()), .when_idle = when_idle});
}

void Loop::run_until_settled(detail::State& state, Site site) {
  Engine& engine = engine_of(*this);
  StopReason reason{};
  {
    const Goal goal(state, site);
    reason = engine.run({.site = site, .goal = &state}).reason;
  }
  if (state.settled()) return;
  const std::string call = "tickloop: run_until at " + to_string(site);
  if (reason == StopReason::stopped)
    throw std::runtime_error(call + " was stopped before its promise settled");
  throw std::runtime_error(call + " cannot finish: " +
                           (state.pending()
                                ? "the loop is empty and its promise is pending"
                                : "its promise waited on one whose last resolver is gone") +
                           detail::describe("; waiting:", waiters()));
}

void Loop::stop() { engine_of(*this).stop(); }

void Loop::close() { own().inbox->close(); }

ShutdownReport Loop::shutdown(ShutdownOptions options, Site site) {
  return engine_of(*this).shut_down(options, site);
}

std::optional<TimePoint> Loop::next_deadline() const {
  Engine& engine = engine_of(*this);
  if (!engine.alive()) return std::nullopt;
  engine.timers.sharpen();
  if (engine.has_ready_work()) return engine.clock.now();
  return engine.wake_time() != detail::never
             ? std::optional(std::max(engine.wake_time(), engine.clock.now()))
             : std::nullopt;
}

int Loop::descriptor() { return engine_of(*this).poller.lend_descriptor(); }

TimePoint Loop::now() const { return engine_of(*this).clock.now(); }

void Loop::advance(Delay length) {
  detail::TimeSource& clock = engine_of(*this).clock;
  if (!clock.simulated()) detail::misuse("advance() needs Clock::simulated");
  clock.jump_to(detail::later(clock.now(), length.length()));
}

const LoopOptions& Loop::options() const { return engine_of(*this).options; }

Source Loop::current_source() const { return own().source; }

TimerId Loop::start_timeout(TaskInit callback, Milliseconds delay, bool repeats, Site site) {
  return engine_of(*this).timers.start_timeout(callback, delay, repeats, site);
}

CallbackId Loop::start_immediate(TaskInit callback, Site site) {
  return engine_of(*this).start_immediate(callback, site);
}

TimerId Loop::start_after(TaskInit callback, Duration delay, Site site) {
  return detail::start_timer(engine_of(*this), delay, callback, site);
}

TimerId Loop::start_at(TaskInit callback, TimePoint deadline, Site site) {
  return engine_of(*this).timers.start_at(callback, deadline, site);
}

TimerId Loop::start_every(TaskInit callback, Duration period, Missed missed, Site site) {
  if (period == Duration::zero())
    throw std::invalid_argument("tickloop: the period of every() must be positive");
  return engine_of(*this).timers.start_every(callback, period, missed, site);
}

bool Loop::clear(CallbackId id) { return engine_of(*this).clear(id); }

void Loop::unref(CallbackId id) { engine_of(*this).set_referenced(id, false); }

void Loop::ref(CallbackId id) { engine_of(*this).set_referenced(id, true); }

Sender Loop::sender(Site site) const {
  Engine& engine = engine_of(*this);
  const auto lease = std::make_shared<SenderLease>(engine.mailbox);
  // Those that are gone are swept out whenever the list would have to grow.
  if (engine.senders.size() == engine.senders.capacity()) {
    std::erase_if(engine.senders, [](const auto& sender) { return sender.first.expired(); });
    engine.senders.reserve(engine.senders.size() * 2);
  }
  engine.senders.emplace_back(lease, site);
  engine.deadlines_changed();  // Unreferenced timers may count again.
  return Sender({lease, engine.inbox});
}

Sender Loop::weak_sender() const {
  const Engine& engine = engine_of(*this);
  return Sender({engine.mailbox, engine.inbox});
}

void Loop::set_hook(Hook hook, std::function<void(std::exception_ptr)> function) {
  detail::Hooks& hooks = engine_of(*this).hooks;
  const std::array slots{&hooks.error, &hooks.unhandled_rejection, &hooks.rejection_handled};
  *slots.at(static_cast<std::size_t>(hook)) = std::move(function);
}

PostResult Loop::post_to(Source source, TaskInit task, Site site) {
  if (own().inbox->closed() && detail::draining_inbox == nullptr) return PostResult::closed;
  own().enqueue(source, task, site);
  return PostResult::accepted;
}

CallbackId Loop::start_frame(TaskInit callback, Site site) {
  return engine_of(*this).frames.request(callback, site);
}

void Loop::set_render_hook(std::function<void(TimePoint)> hook, Site site) {
  engine_of(*this).frames.set_hook(std::move(hook), site);
}

void Loop::request_render(Site site) { engine_of(*this).frames.request_render(site); }

void Loop::set_frame_rate(double per_second) { engine_of(*this).frames.set_rate(per_second); }

CallbackId Loop::start_idle(TaskInit callback, IdleOptions options, Site site) {
  return engine_of(*this).idle.request(callback, Delay(options.timeout).length(), site);
}

CallbackId Loop::start_hook(TaskInit hook, bool idle_phase, Site site) {
  return engine_of(*this).phase_hooks.add(
      hook, idle_phase ? detail::Kind::idle_hook : detail::Kind::prepare_hook, site);
}

Random& Loop::random() { return engine_of(*this).random; }

std::uint64_t Loop::digest() const {
  const Engine& engine = engine_of(*this);
  if (!engine.clock.simulated()) detail::misuse("digest() needs Clock::simulated");
  return engine.digest.value();
}

void Loop::note(std::string_view text) { engine_of(*this).digest.add(text); }

std::vector<Waiter> Loop::keeping_alive() const { return detail::keeping_alive(engine_of(*this)); }

std::vector<Waiter> Loop::waiters() const { return detail::waiters_of(engine_of(*this)); }

}  // namespace tickloop
