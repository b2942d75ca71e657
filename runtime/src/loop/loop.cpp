// `Loop` checks its caller and its arguments, and passes each call on to one of its parts.
#include "tickloop/loop.hpp"

#include <cmath>
#include <stdexcept>
#include <string>

#include "base/process.hpp"
#include "core/inventory.hpp"
#include "loop/loop_parts.hpp"
#include "promise/host_owner.hpp"

namespace tickloop {

using detail::add_callback;
using detail::parts_of;
using detail::TaskInit;

detail::LoopParts& detail::parts_of(const Loop& loop) {
  static_cast<void>(loop.context());
  return *loop.parts_;
}

TimePoint detail::frame_time() { return this_sources().frames.time(); }

IdleDeadline detail::idle_deadline() { return this_sources().idle.deadline(); }

Duration IdleDeadline::time_remaining() const {
  return std::max(end - detail::this_core().clock.now(), Duration::zero());
}

namespace {

// `CallbackId::number` packs 26 bits of the index and 27 bits of the generation. The generation's
// lowest bit is always set, and is not stored.
constexpr std::uint32_t indices_in_a_number = 1U << 26;
constexpr std::uint32_t generation_in_a_number = (1U << 28) - 1;

detail::Core& core_of(const Loop& loop) { return parts_of(loop).core; }
detail::WorkSources& sources_of(const Loop& loop) { return parts_of(loop).sources; }

/// Marks the promise of `run_until` as handled, and as awaited for as long as the call lasts.
class Goal final : public detail::Microtask {
 public:
  Goal(detail::PromiseState& state, Site origin) noexcept : Microtask(origin) {
    state.attach(*this);
  }
  ~Goal() { try_unlink(); }

  void run() override {}
  void drop() noexcept override {}
};

}  // namespace

Loop::Loop(LoopOptions options)
    : parts_(new detail::LoopParts(options)), context_(&parts_->core.promises) {}

Loop::~Loop() {
  if (detail::current_context != context_) {
    detail::abort_unless_exiting("a Loop", "on a thread other than its own");
  } else if (parts_->core.dispatcher.running) {
    parts_->scheduler.abort_if_callback_returns();
  } else {
    delete parts_;
  }
}

void Loop::refuse_caller() const {
  if (parts_->thread == std::this_thread::get_id()) detail::second_copy();
  detail::misuse("a Loop was called from a thread other than its own; use loop.sender()");
}

RunResult Loop::run(Site site) {
  return parts_of(*this).scheduler.run({.site = site, .calls_before_exit = true});
}

RunResult Loop::run_once(Site site) {
  return parts_of(*this).scheduler.step(
      {.site = site, .when_idle = WhenIdle::leave, .one_turn = true});
}

RunResult Loop::run_for(Delay budget, WhenIdle when_idle, Site site) {
  return parts_of(*this).scheduler.step(
      {.site = site, .end = detail::later(now(), budget.length()), .when_idle = when_idle});
}

void Loop::run_until_settled(detail::PromiseState& state, Site site) {
  detail::Scheduler& scheduler = parts_of(*this).scheduler;
  StopReason reason{};
  {
    const Goal goal(state, site);
    reason = scheduler.run({.site = site, .goal = &state}).reason;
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

void Loop::stop() { parts_of(*this).scheduler.stop(); }

void Loop::close() { core_of(*this).mailbox->posts.close(); }

ShutdownReport Loop::shutdown(ShutdownOptions options, Site site) {
  return parts_of(*this).shut_down(options, site);
}

std::optional<TimePoint> Loop::next_deadline() const {
  const detail::LoopParts& parts = parts_of(*this);
  const TimePoint time = parts.scheduler.next_step_time();
  if (time >= detail::Timers::end_of_time) return std::nullopt;
  return std::max(time, now());
}

int Loop::descriptor() { return parts_of(*this).scheduler.export_descriptor(); }

void Loop::checkpoint(Site site) {
  if (context().needs_checkpoint) parts_of(*this).scheduler.run_for_application(site, false);
}

void Loop::begin_frame(TimePoint time, Site site) {
  checkpoint(site);  // A microtask may ask for the frame.
  if (sources_of(*this).frames.begin_for_application(time))
    parts_of(*this).scheduler.run_for_application(site, true);
}

TimePoint Loop::now() const { return core_of(*this).clock.now(); }

void Loop::advance(Delay length) {
  detail::LoopClock& clock = core_of(*this).clock;
  if (!clock.simulated()) detail::misuse("advance() needs Clock::simulated");
  clock.jump_to(detail::later(clock.now(), length.length()));
}

const LoopOptions& Loop::options() const { return core_of(*this).rules; }

Source Loop::current_source() const { return core_of(*this).dispatcher.source; }

TimerId Loop::start_timeout(TaskInit callback, Milliseconds delay, bool repeats, Site site) {
  auto& timers = sources_of(*this).timers;
  return add_callback(callback, true, site, [=, &timers](TaskInit own) {
    return timers.start_timeout(own, delay, repeats, site);
  });
}

CallbackId Loop::start_immediate(TaskInit callback, Site site) {
  auto& immediates = sources_of(*this).immediates;
  return add_callback(callback, false, site,
                      [=, &immediates](TaskInit own) { return immediates.add(own, site); });
}

TimerId Loop::start_after(TaskInit callback, Duration delay, Site site) {
  auto& timers = sources_of(*this).timers;
  return add_callback(callback, false, site,
                      [=, &timers](TaskInit own) { return timers.start_after(own, delay, site); });
}

TimerId Loop::start_at(TaskInit callback, TimePoint deadline, Site site) {
  auto& timers = sources_of(*this).timers;
  return add_callback(callback, false, site,
                      [=, &timers](TaskInit own) { return timers.start_at(own, deadline, site); });
}

TimerId Loop::start_every(TaskInit callback, Duration period, Missed missed, Site site) {
  if (period == Duration::zero())
    throw std::invalid_argument("tickloop: the period of every() must be positive");
  auto& timers = sources_of(*this).timers;
  return add_callback(callback, true, site, [=, &timers](TaskInit own) {
    return timers.start_every(own, period, missed, site);
  });
}

bool Loop::clear(CallbackId id) {
  detail::WorkSources& sources = sources_of(*this);
  detail::HostOwner* host = detail::current_owner().host();
  const bool was_held = host != nullptr && host->clear_held(id);
  return sources.clear(id) || was_held;
}

detail::Microtask& Loop::in_context(detail::Microtask& microtask) {
  return detail::owned_step(microtask, detail::top_owner(), nullptr);
}

void Loop::unref(CallbackId id) { sources_of(*this).set_referenced(id, false); }

void Loop::ref(CallbackId id) { sources_of(*this).set_referenced(id, true); }

bool Loop::has_ref(CallbackId id) const {
  const detail::CallbackTable& callbacks = core_of(*this).callbacks;
  return callbacks.live(id) && callbacks.referenced(id);
}

bool Loop::refresh(TimerId id) {
  const detail::CallbackTable& callbacks = core_of(*this).callbacks;
  if (!callbacks.live(id)) return false;
  if (!is_javascript_timer(callbacks.kind(id)))
    throw std::invalid_argument(
        "tickloop: refresh() is for a timer of set_timeout or set_interval");
  sources_of(*this).timers.refresh(id);
  return true;
}

double CallbackId::number() const {
  if (*this == CallbackId()) return 0;
  if (index + 1 >= indices_in_a_number)
    throw std::length_error("tickloop: there are too many callbacks for an id to fit in a double");
  return static_cast<double>(
      std::uint64_t{(generation & generation_in_a_number) / 2} * indices_in_a_number + index + 1);
}

CallbackId Loop::id_of(double number) const {
  if (!(number >= 1 && number < 0x1p53) || number != std::floor(number)) return {};
  const auto whole = static_cast<std::uint64_t>(number) - 1;
  return core_of(*this).callbacks.find(
      whole % indices_in_a_number, static_cast<std::uint32_t>(whole / indices_in_a_number * 2 + 1),
      generation_in_a_number);
}

void Loop::set_before_exit(std::function<void()> hook, Site site) {
  parts_of(*this).scheduler.set_before_exit(std::move(hook), site);
}

Sender Loop::sender(Site site) const {
  const detail::Core& core = core_of(*this);
  const std::shared_ptr<void> lease = core.mailbox->add_sender(site);
  core.agenda.announce_change();  // Unreferenced timers may count again.
  return Sender({lease, &core.mailbox->posts});
}

Sender Loop::weak_sender() const {
  const std::shared_ptr<detail::Mailbox>& mailbox = core_of(*this).mailbox;
  return Sender({mailbox, &mailbox->posts});
}

void Loop::set_hook(Hook hook, std::function<void(std::exception_ptr)> function) {
  detail::ErrorHooks& hooks = core_of(*this).dispatcher.hooks;
  const std::array slots{&hooks.error, &hooks.unhandled_rejection, &hooks.rejection_handled};
  *slots.at(static_cast<std::size_t>(hook)) = std::move(function);
}

PostResult Loop::post_task(TaskInit task, Site site) {
  auto& queues = core_of(*this).queues;
  return add_callback(task, false, site, [=, &queues](TaskInit own) {
    return queues.add(Source::posted, own, site, detail::Admission::ignore_capacity);
  });
}

PostResult Loop::post_to(Source source, TaskInit task, Site site) {
  detail::Core& core = core_of(*this);
  if (core.mailbox->posts.closed() && detail::draining_inbox == nullptr) return PostResult::closed;
  enqueue(source, task, site);
  return PostResult::accepted;
}

void Loop::enqueue(Source source, TaskInit task, Site site) {
  auto& queues = core_of(*this).queues;
  add_callback(task, false, site,
               [=, &queues](TaskInit own) { return queues.add(source, own, site); });
}

CallbackId Loop::start_frame(TaskInit callback, Site site) {
  auto& frames = sources_of(*this).frames;
  return add_callback(callback, false, site,
                      [=, &frames](TaskInit own) { return frames.request(own, site); });
}

void Loop::set_render_hook(std::function<void(TimePoint)> hook, Site site) {
  sources_of(*this).frames.set_hook(std::move(hook), site);
}

void Loop::request_render(Site site) { sources_of(*this).frames.request_render(site); }

void Loop::set_frame_rate(double per_second) { sources_of(*this).frames.set_rate(per_second); }

CallbackId Loop::start_idle(TaskInit callback, IdleOptions options, Site site) {
  auto& idle = sources_of(*this).idle;
  return add_callback(callback, false, site, [=, &idle](TaskInit own) {
    return idle.request(own, Delay(options.timeout).length(), site);
  });
}

CallbackId Loop::start_hook(TaskInit hook, bool idle_phase, Site site) {
  auto& hooks = sources_of(*this).phase_hooks;
  return add_callback(hook, true, site, [=, &hooks](TaskInit own) {
    return hooks.add(own, idle_phase ? detail::Kind::idle_hook : detail::Kind::prepare_hook, site);
  });
}

Random& Loop::random() { return core_of(*this).replay.random; }

std::uint64_t Loop::digest() const {
  const detail::Core& core = core_of(*this);
  if (!core.clock.simulated()) detail::misuse("digest() needs Clock::simulated");
  return core.replay.digest.value();
}

void Loop::note(std::string_view text) {
  detail::Replay& replay = core_of(*this).replay;
  replay.digest.add(text);
  const detail::HostOwner* host = detail::current_owner().host();
  replay.record(host != nullptr ? host->name() : "notes",
                [text] { return "note: " + std::string(text); });
}

std::vector<Waiter> Loop::keeping_alive() const { return detail::keeping_alive(core_of(*this)); }

std::vector<Waiter> Loop::waiters() const { return detail::waiters_of(core_of(*this)); }

}  // namespace tickloop
