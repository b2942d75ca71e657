// An epoll set that also ends a wait when a post comes or a deadline passes. Its descriptors are
// made on first use, so a loop that watches nothing pays nothing. Loop thread only.
#pragma once

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "base/descriptor.hpp"
#include "inbox/parker.hpp"

namespace tickloop::detail {

class Epoll {
 public:
  static constexpr std::size_t most_events = 256;

  explicit Epoll(Parker& parker) noexcept : parker_(parker) {}
  ~Epoll() {
    if (epoll_.valid()) parker_.release_descriptor();
  }

  /// Returns the epoll descriptor, creating it if needed. Call this before any other function.
  int open() {
    if (epoll_.valid()) return epoll_.get();
    events_.resize(most_events);
    Descriptor epoll(or_throw(epoll_create1(EPOLL_CLOEXEC), "epoll_create1"));
    Descriptor wake_up(or_throw(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd"));
    Descriptor timer(
        or_throw(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), "timerfd_create"));
    for (const auto& [descriptor, key] :
         {std::pair{wake_up.get(), wake_up_key}, {timer.get(), timer_key}}) {
      // Edge-triggered, so that the loop's own waits never have to read these two descriptors.
      epoll_event event{EPOLLIN | EPOLLET, {.u64 = key}};
      or_throw(epoll_ctl(epoll.get(), EPOLL_CTL_ADD, descriptor, &event), "epoll_ctl");
    }
    epoll_ = std::move(epoll);
    timer_ = std::move(timer);
    parker_.adopt_descriptor(wake_up.release());
    return epoll_.get();
  }

  /// As `epoll_ctl`, with `key` as the event's data. Returns 0 or an error number.
  int control(int operation, int descriptor, std::uint32_t events, std::uint64_t key) noexcept {
    if (operation == EPOLL_CTL_DEL && parker_.inherited()) return 0;
    epoll_event event{events, {.u64 = key}};
    return epoll_ctl(epoll_.get(), operation, descriptor, &event) == 0 ? 0 : errno;
  }

  /// The returned events are valid until the next call. They may include events of the eventfd and
  /// the timerfd, whose keys are the two highest numbers.
  std::span<epoll_event> take_events(bool block) noexcept {
    const int count =
        epoll_wait(epoll_.get(), events_.data(), static_cast<int>(events_.size()), block ? -1 : 0);
    const auto events = std::span(events_).first(static_cast<std::size_t>(std::max(count, 0)));
    const auto is_the_timers = [](const epoll_event& event) { return event.data.u64 == timer_key; };
    if (std::ranges::any_of(events, is_the_timers)) set_deadline(never);
    return events;
  }

  /// Makes the set readable at `deadline`, replacing the previous deadline.
  void set_deadline(TimePoint deadline) noexcept {
    if (deadline == deadline_ || parker_.inherited()) return;
    deadline_ = deadline;
    // Setting the timerfd also clears its readiness. A time of zero would disarm it.
    itimerspec setting{};
    if (deadline != never)
      setting.it_value = to_timespec(std::max(deadline.time_since_epoch(), Duration(1)));
    timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
  }

  TimePoint deadline() const noexcept { return deadline_; }

 private:
  static constexpr std::uint64_t wake_up_key = ~std::uint64_t{0};
  static constexpr std::uint64_t timer_key = wake_up_key - 1;

  static int or_throw(int result, const char* call) {
    if (result < 0) throw os_error(errno, std::string("tickloop: ") + call);
    return result;
  }

  Parker& parker_;
  Descriptor epoll_;
  Descriptor timer_;
  TimePoint deadline_ = never;
  std::vector<epoll_event> events_;
};

}  // namespace tickloop::detail
