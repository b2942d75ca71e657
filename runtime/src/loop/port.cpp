#include "tickloop/detail/port.hpp"

#include <thread>

#include "loop/engine.hpp"

namespace tickloop::detail {
namespace {

/// A result must not be lost, so a post that finds no memory waits for some.
template <class F>
void post_persistently(Inbox& inbox, F task, Site site) noexcept {
  while (true) {
    try {
      inbox.post(TaskInit(std::move(task)), site, Admission::ignore_close);
      return;
    } catch (const std::exception&) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
}

}  // namespace

void Hold::attach(Engine& engine, Site site, bool referenced) {
  if (current_loop != &engine)
    misuse("I/O was started on a thread other than its loop's; use loop.sender()");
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
}

void Operation::mark_started() noexcept {
  if (timing.submitted != no_stamp)
    timing.started.store(mailbox_->stamper.stamp(), std::memory_order_relaxed);
}

void Operation::begin(Engine& engine, PoolLane lane, Site site) {
  attach(engine, site, true);
  mailbox_ = engine.mailbox;
  timing.lane = lane;
  timing.submitted = engine.clock.stamp();
  ++engine.operations;
}

void Operation::give_up() noexcept {
  if (engine() == nullptr) return;
  --engine()->operations;
  detach();
}

void Operation::hand_back() noexcept {
  if (timing.submitted != no_stamp) timing.finished = mailbox_->stamper.stamp();
  auto task = [operation = std::unique_ptr<Operation>(this)] {
    if (operation->engine() == nullptr) return;
    operation->give_up();
    if (Probe* probe = current_loop->probe) probe->operation_done(*operation);
    operation->complete();
  };
  post_persistently(mailbox_->completions, std::move(task), site());
}

Bell::Bell(Engine& engine) : mailbox_(engine.mailbox) {}

void Bell::ring(TimePoint deadline, TimePoint woke) const noexcept {
  thread_local const std::int32_t thread = gettid();
  const auto task = [expiry = Expiry{deadline, woke, std::chrono::steady_clock::now(), thread}] {
    if (Probe* probe = current_loop->probe) probe->timer_lane_rang(expiry);
  };
  post_persistently(mailbox_->expiries, task, Site());
}

TimePoint now_of(const Engine& engine) noexcept { return engine.clock.now(); }

bool is_simulated(const Engine& engine) noexcept { return engine.clock.simulated(); }

void enqueue(Engine& engine, Source source, TaskInit task, Site site) {
  engine.enqueue(source, task, site);
}

void run_as_io_at(Engine& engine, TimePoint time, TaskInit task, Site site) {
  engine.timers.start_at(task, time, site, Kind::arrival);
}

void add_alarm(Engine& engine, Alarm& alarm) noexcept { engine.sleeper.add_alarm(alarm); }
void remove_alarm(Engine& engine, Alarm& alarm) noexcept { engine.sleeper.remove_alarm(alarm); }

}  // namespace tickloop::detail
