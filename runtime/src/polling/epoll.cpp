#include "polling/epoll.hpp"

#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <algorithm>

#include "base/timespec.hpp"

namespace tickloop::detail {
namespace {

constexpr std::uint64_t wake_up_key = ~std::uint64_t{0};
constexpr std::uint64_t timer_key = wake_up_key - 1;

int or_throw(int result, const char* call) {
  if (result < 0) throw os_error(errno, std::string("tickloop: ") + call);
  return result;
}

}  // namespace

Epoll::~Epoll() {
  if (epoll_.valid()) parker_.release_descriptor();
}

int Epoll::open() {
  if (epoll_.valid()) return epoll_.get();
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
  parker_.adopt_descriptor(wake_up_);
  process_ = getpid();
  return epoll_.get();
}

int Epoll::control(int operation, int descriptor, std::uint32_t events,
                   std::uint64_t key) noexcept {
  if (operation == EPOLL_CTL_DEL && inherited()) return 0;
  epoll_event event{events, {.u64 = key}};
  return epoll_ctl(epoll_.get(), operation, descriptor, &event) == 0 ? 0 : errno;
}

std::span<epoll_event> Epoll::take_events(bool block) noexcept {
  const int count =
      epoll_wait(epoll_.get(), events_.data(), static_cast<int>(events_.size()), block ? -1 : 0);
  const auto events = std::span(events_).first(static_cast<std::size_t>(std::max(count, 0)));
  const auto is_the_timers = [](const epoll_event& event) { return event.data.u64 == timer_key; };
  if (std::ranges::any_of(events, is_the_timers)) set_deadline(never);
  return events;
}

void Epoll::set_deadline(TimePoint deadline) noexcept {
  if (deadline == deadline_ || inherited()) return;
  deadline_ = deadline;
  // Setting it also ends its readability. A time of zero would disarm it.
  itimerspec setting{};
  if (deadline != never)
    setting.it_value = to_timespec(std::max(deadline.time_since_epoch(), Duration(1)));
  timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

void Epoll::end_wait() noexcept {
  wake_ups_owed_ += parker_.end_descriptor_wait() ? 1U : 0U;
  eventfd_t count = 0;
  if (wake_ups_owed_ != 0 && !inherited() && eventfd_read(wake_up_, &count) == 0)
    wake_ups_owed_ -= std::min(count, wake_ups_owed_);
}

}  // namespace tickloop::detail
