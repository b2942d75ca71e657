#include "sources/watchers.hpp"

#include "sources/work_sources.hpp"

namespace tickloop::detail {

void Watcher::start_watching(int descriptor, std::uint32_t events, Site site, bool referenced) {
  descriptor_ = descriptor;
  edge_triggered_ = (events & EPOLLET) != 0;
  attach(site, referenced);
  expect_outside_event();
  current_sources->watchers.add(*this, events);
}

void Watcher::rearm(std::uint32_t events) {
  if (attached()) current_sources->watchers.rearm(*this, events);
}

void Watcher::stop_watching() noexcept {
  if (attached()) current_sources->watchers.remove(*this);
  detach();
}

int Watchers::control(int operation, const Watcher& watcher, std::uint32_t events) noexcept {
  // One shot at a time: a descriptor that was closed while a duplicate is open stays in the set,
  // beyond our reach, and must not wake the loop for ever.
  if (!watcher.edge_triggered_) events |= EPOLLONESHOT;
  return epoll.control(operation, watcher.descriptor_, events, watcher.key());
}

void Watchers::add(Watcher& watcher, std::uint32_t events) {
  epoll.open();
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
  ++count_;
  // An earlier watcher's descriptor was closed under it, and the number has been given out again.
  if (Watcher* earlier = std::exchange(by_descriptor_[index], &watcher)) {
    --count_;
    earlier->stop_watching();
  }
  watcher.always_ready_ = error == EPERM;
  if (watcher.always_ready_) queue_event(watcher.key(), events);
}

void Watchers::rearm(Watcher& watcher, std::uint32_t events) noexcept {
  if (watcher.always_ready_) {
    if (!watcher.queued_) queue_event(watcher.key(), events);
  } else if (control(EPOLL_CTL_MOD, watcher, events) != 0) {
    watcher.stop_watching();  // Its descriptor has been closed.
  }
}

void Watchers::remove(Watcher& watcher) noexcept {
  if (find(watcher.key()) != &watcher) return;
  by_descriptor_[static_cast<std::size_t>(watcher.descriptor_)] = nullptr;
  --count_;
  if (!watcher.edge_triggered_) control(EPOLL_CTL_DEL, watcher, 0);
}

Watcher* Watchers::find(std::uint64_t key) const noexcept {
  const std::size_t index = key & 0xFFFF'FFFF;
  Watcher* watcher = index < by_descriptor_.size() ? by_descriptor_[index] : nullptr;
  return watcher != nullptr && watcher->key() == key ? watcher : nullptr;
}

bool Watchers::queue_events(bool block) {
  if (undelivered_.empty()) undelivered_ = epoll.take_events(block);
  const TaskQueue& tasks = core_.queues.local(Source::io);
  const std::size_t before = tasks.size();
  for (; !undelivered_.empty(); undelivered_ = undelivered_.subspan(1))
    queue_event(undelivered_.front().data.u64, undelivered_.front().events);
  polled_at_ = core_.clock.now();
  polled_at_progress_ = core_.dispatcher.progress();
  return tasks.size() != before;
}

void Watchers::queue_event(std::uint64_t key, std::uint32_t events) {
  Watcher* watcher = find(key);
  if (watcher == nullptr) return;
  const auto task = [this, key] {
    Watcher* still = find(key);
    if (still == nullptr) return;
    still->queued_ = false;
    still->on_events(std::exchange(still->events_, 0));
  };
  watcher->events_ |= events;
  if (!watcher->queued_) core_.queues.push(Source::io, TaskInit(task), watcher->site());
  watcher->queued_ = true;
}

}  // namespace tickloop::detail
