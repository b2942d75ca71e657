#include "tickloop/detail/port.hpp"

#include <cstdlib>

#include "inbox/post_persistently.hpp"
#include "loop/engine.hpp"
#include "tickloop/detail/process.hpp"

namespace tickloop::detail {
namespace {

void check_thread_of(const Engine* engine) {
  if (engine != nullptr && current_loop != engine)
    wrong_thread("I/O was started on a thread other than its loop's; use loop.sender()");
}

}  // namespace

void Hold::check_thread() const { check_thread_of(engine_); }

bool Hold::out_of_reach(const char* what) const noexcept {
  if (engine_ == nullptr || current_loop == engine_) return false;
  abort_unless_exiting(what, "on a thread other than its loop's, or by a second copy of tickloop");
  return true;
}

void Hold::attach(Engine& engine, Site site, bool referenced) {
  check_thread_of(&engine);
  engine_ = &engine;
  site_ = site;
  engine.holds.push_back(*this);
  set_referenced(referenced);
}

void Hold::detach() noexcept {
  if (engine_ == nullptr) return;
  set_referenced(false);
  unlink();
  engine_ = nullptr;
}

void Hold::set_referenced(bool referenced) noexcept {
  if (engine_ == nullptr || std::exchange(referenced_, referenced) == referenced) return;
  engine_->referenced_holds =
      referenced ? engine_->referenced_holds + 1 : engine_->referenced_holds - 1;
  if (referenced && engine_->host_is_waiting) engine_->deadlines_changed();
}

void Operation::mark_started() noexcept {
  if (timing.submitted != no_stamp)
    timing.started.store(mailbox_->stamper.stamp(), std::memory_order_relaxed);
}

void Operation::begin(PoolLane lane) noexcept {
  Engine& engine = *this->engine();
  if (engine.clock.simulated()) until_memory_allows([&] { engine.sequencer.add(*this); });
  mailbox_ = engine.mailbox.get();
  timing.lane = lane;
  timing.submitted = engine.clock.stamp();
  ++engine.operations;
}

void Operation::give_up() noexcept {
  if (engine() != nullptr) mailbox_once_given_up_ = engine()->mailbox;
  leave_loop();
}

void Operation::leave_loop() noexcept {
  if (engine() == nullptr) return;
  if (begun()) {
    --engine()->operations;
    if (engine()->clock.simulated()) engine()->sequencer.remove(*this);
  }
  detach();
}

void Operation::finish_on_loop() {
  if (engine() == nullptr) return;
  leave_loop();
  if (Probe* probe = current_loop->probe) probe->operation_done(*this);
  complete();
}

void Operation::hand_back() noexcept {
  if (timing.submitted != no_stamp) timing.finished = mailbox_->stamper.stamp();
  auto task = [operation = std::unique_ptr<Operation>(this)]() mutable {
    operation->prefetch();
    Engine* engine = operation->engine();
    if (engine != nullptr && engine->clock.simulated()) {
      engine->sequencer.set_aside(std::move(operation));
    } else {
      operation->finish_on_loop();
    }
  };
  post_persistently(mailbox_->completions, std::move(task), site());
}

void Operation::tell_loop(TaskInit task) noexcept {
  post_persistently(mailbox_->completions, task, site());
}

Bell::Bell(Engine& engine) : mailbox_(engine.mailbox) {}

void Bell::ring(TimePoint deadline, TimePoint woke) const noexcept {
  thread_local const std::int32_t thread = gettid();
  const auto task = [expiry = Expiry{deadline, woke, std::chrono::steady_clock::now(), thread}] {
    if (Probe* probe = current_loop->probe) probe->timer_lane_rang(expiry);
  };
  post_persistently(mailbox_->expiries, task, Site());
}

bool exiting_from_a_callback() noexcept {
  return current_loop != nullptr && Engine::current().running && process_is_exiting();
}

void watch_for_exit() noexcept {
  [[maybe_unused]] static const int registered = std::atexit([] {
    if (current_loop != nullptr)
      Engine::current().holds.for_each([](Hold& hold) { hold.on_exit(); });
  });
}

TimePoint now_of(const Engine& engine) noexcept { return engine.clock.now(); }

bool is_simulated(const Engine& engine) noexcept { return engine.clock.simulated(); }

void enqueue(Source source, TaskInit task, Site site) {
  Engine::current().enqueue(source, task, site);
}

TimerId run_as_io_at(Engine& engine, TimePoint time, TaskInit task, Site site) {
  const TimerId id = engine.timers.start_at(task, time, site, Kind::arrival);
  engine.table.set_referenced(id, false);
  return id;
}

TimerId start_timer(Engine& engine, Duration delay, TaskInit task, Site site) {
  return engine.timers.start_at(task, later(engine.clock.now(), delay), site);
}

void clear_timer(Engine& engine, TimerId id) noexcept { engine.clear(id); }

Random& draws_of(Engine& engine) noexcept { return engine.draws; }

Digest& digest_of(Engine& engine) noexcept { return engine.digest; }

std::shared_ptr<void>& io_state_of(Engine& engine) noexcept { return engine.io_state; }

void add_alarm(Engine& engine, Alarm& alarm) noexcept { engine.sleeper.add_alarm(alarm); }
void remove_alarm(Engine& engine, Alarm& alarm) noexcept { engine.sleeper.remove_alarm(alarm); }

}  // namespace tickloop::detail
