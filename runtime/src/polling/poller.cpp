#include "polling/poller.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <algorithm>

#include "loop/engine.hpp"
#include "system/timespec.hpp"

namespace tickloop::detail {
namespace {

// A watcher's key is its serial and its descriptor, so an event for an earlier owner of the same
// number finds nobody.
constexpr std::uint64_t wake_up_key = ~std::uint64_t{0};
constexpr std::uint64_t timer_key = wake_up_key - 1;

int or_throw(int result, const char* call) {
  if (result < 0) throw os_error(errno, std::string("tickloop: ") + call);
  return result;
}

}  // namespace

void Watcher::start_watching(Engine& engine, int descriptor, std::uint32_t events, Site site,
                             bool referenced) {
  descriptor_ = descriptor;
  edge_triggered_ = (events & EPOLLET) != 0;
  attach(engine, site, referenced);
  engine.poller.add(*this, events);
}

void Watcher::rearm(std::uint32_t events) {
  if (engine() != nullptr) engine()->poller.rearm(*this, events);
}

void Watcher::stop_watching() noexcept {
  if (engine() != nullptr) engine()->poller.remove(*this);
  detach();
}

Poller::~Poller() {
  if (epoll_.valid()) engine_.mailbox->parker.release_descriptor();
}

void Poller::open() {
  if (epoll_.valid()) return;
  events_.resize(256);
  Descriptor epoll(or_throw(epoll_create1(EPOLL_CLOEXEC), "epoll_create1"));
  Descriptor wake_up(or_throw(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd"));
  Descriptor timer(
      or_throw(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "timerfd_create"));
  for (const auto& [descriptor, key] :
       {std::pair{wake_up.get(), wake_up_key}, {timer.get(), timer_key}}) {
    epoll_event event{EPOLLIN, {.u64 = key}};
    or_throw(epoll_ctl(epoll.get(), EPOLL_CTL_ADD, descriptor, &event), "epoll_ctl");
  }
  epoll_ = std::move(epoll);
  timer_ = std::move(timer);
  wake_up_ = wake_up.release();
  engine_.mailbox->parker.adopt_descriptor(wake_up_);
  process_ = getpid();
}

int Poller::control(int operation, const Watcher& watcher, std::uint32_t events) const noexcept {
  // One shot at a time: a descriptor that was closed while a duplicate is open stays in the set,
  // beyond our reach, and must not wake the loop for ever.
  epoll_event event{events | (watcher.edge_triggered_ ? 0U : EPOLLONESHOT), {.u64 = watcher.key()}};
  return epoll_ctl(epoll_.get(), operation, watcher.descriptor_, &event) == 0 ? 0 : errno;
}

void Poller::add(Watcher& watcher, std::uint32_t events) {
  open();
  watcher.serial_ = ++last_serial_;
  const auto index = static_cast<std::size_t>(watcher.descriptor_);
  int error = control(EPOLL_CTL_ADD, watcher, events);
  const Watcher* other = index < by_descriptor_.size() ? by_descriptor_[index] : nullptr;
  if (error == EPERM && other != nullptr && other->always_ready_) error = EEXIST;
  if (error != 0 && error != EPERM) {
    throw os_error(error, "watch descriptor " + std::to_string(watcher.descriptor_) +
                              (error == EEXIST ? ", which has a watch already" : ""));
  }
  if (index >= by_descriptor_.size()) by_descriptor_.resize(index + 1);
  ++watchers_;
  // An earlier watcher's descriptor was closed under it, and the number has been given out again.
  if (Watcher* earlier = std::exchange(by_descriptor_[index], &watcher)) {
    --watchers_;
    earlier->stop_watching();
  }
  watcher.always_ready_ = error == EPERM;
  if (watcher.always_ready_) queue_event(watcher.key(), events);
}

void Poller::rearm(Watcher& watcher, std::uint32_t events) noexcept {
  if (watcher.always_ready_) {
    if (!watcher.queued_) queue_event(watcher.key(), events);
  } else if (control(EPOLL_CTL_MOD, watcher, events) != 0) {
    watcher.stop_watching();  // Its descriptor has been closed.
  }
}

void Poller::remove(Watcher& watcher) noexcept {
  if (find(watcher.key()) != &watcher) return;
  by_descriptor_[static_cast<std::size_t>(watcher.descriptor_)] = nullptr;
  --watchers_;
  if (!watcher.edge_triggered_ && !inherited()) control(EPOLL_CTL_DEL, watcher, 0);
}

Watcher* Poller::find(std::uint64_t key) const noexcept {
  const std::size_t index = key & 0xFFFF'FFFF;
  Watcher* watcher = index < by_descriptor_.size() ? by_descriptor_[index] : nullptr;
  return watcher != nullptr && watcher->key() == key ? watcher : nullptr;
}

bool Poller::take_events(int timeout_ms) {
  if (undelivered_.empty()) {
    const int count =
        epoll_wait(epoll_.get(), events_.data(), static_cast<int>(events_.size()), timeout_ms);
    undelivered_ = std::span(events_).first(static_cast<std::size_t>(std::max(count, 0)));
  }
  const std::size_t before = engine_.queue(Source::io).size();
  for (; !undelivered_.empty(); undelivered_ = undelivered_.subspan(1)) {
    const epoll_event& event = undelivered_.front();
    if (event.data.u64 == timer_key) {
      set_timer(never);
    } else {
      queue_event(event.data.u64, event.events);
    }
  }
  fresh_ = true;
  return engine_.queue(Source::io).size() != before;
}

void Poller::queue_event(std::uint64_t key, std::uint32_t events) {
  Watcher* watcher = find(key);
  if (watcher == nullptr) return;
  const auto task = [this, key] {
    Watcher* still = find(key);
    if (still == nullptr) return;
    still->queued_ = false;
    still->on_events(std::exchange(still->events_, 0));
  };
  watcher->events_ |= events;
  if (!watcher->queued_) engine_.enqueue(Source::io, task, watcher->site());
  watcher->queued_ = true;
}

void Poller::sleep(const std::function<bool()>& has_work, TimePoint deadline) {
  Parker& parker = engine_.mailbox->parker;
  parker.rest_on_descriptor();
  const OnExit wake([&] {
    wake_ups_owed_ += parker.rise() ? 1U : 0U;
    drain_wake_ups();
  });
  if (has_work()) return;
  set_timer(std::min(engine_.mailbox->sleep_limit(deadline), timer_set_for_));
  take_events(-1);
}

void Poller::set_timer(TimePoint deadline) noexcept {
  if (deadline == timer_set_for_ || inherited()) return;
  timer_set_for_ = deadline;
  // Setting it also ends its readability. A time of zero would disarm it.
  itimerspec setting{};
  if (deadline != never)
    setting.it_value = to_timespec(std::max(deadline.time_since_epoch(), Duration(1)));
  timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

void Poller::drain_wake_ups() noexcept {
  eventfd_t count = 0;
  if (wake_ups_owed_ != 0 && !inherited() && eventfd_read(wake_up_, &count) == 0)
    wake_ups_owed_ -= std::min(count, wake_ups_owed_);
}

int Poller::lend_descriptor() {
  open();
  if (!std::exchange(lent_, true) && !engine_.running) rest();
  return epoll_.get();
}

void Poller::rest() noexcept {
  engine_.sleeper.hear_bell();
  engine_.mailbox->parker.rest_on_descriptor();
  engine_.host_is_waiting = resting_ = true;
  engine_.timers.sharpen();
  // A step of a loop that nothing keeps alive would do nothing, and leave the descriptor readable.
  const bool alive = engine_.alive();
  const bool simulated = engine_.clock.simulated();
  if (!simulated) set_timer(alive ? engine_.wake_time() : never);
  const bool time_can_jump = simulated && engine_.operations == 0 && engine_.wake_time() != never;
  if (alive && (engine_.has_ready_work() || time_can_jump)) work_added();
}

void Poller::rise() noexcept {
  if (!std::exchange(resting_, false)) return;
  engine_.host_is_waiting = false;
  wake_ups_owed_ += engine_.mailbox->parker.rise() ? 1U : 0U;
  drain_wake_ups();
}

void Poller::deadline_added() noexcept {
  if (!resting_ || !engine_.alive()) return;
  if (engine_.clock.simulated()) {
    work_added();
  } else if (engine_.wake_time() < timer_set_for_) {
    set_timer(engine_.wake_time());
  }
}

void Poller::work_added() noexcept {
  engine_.host_is_waiting = false;
  engine_.mailbox->parker.unpark();
}

void wake_host(LoopState& loop) noexcept { static_cast<Engine&>(loop).poller.work_added(); }

}  // namespace tickloop::detail
