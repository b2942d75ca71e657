#include "tickloop/watch.hpp"

#include <sys/epoll.h>

#include "base/process.hpp"
#include "sources/work_sources.hpp"

namespace tickloop {
namespace detail {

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

class UserWatcher final : public Watcher, public std::enable_shared_from_this<UserWatcher> {
 public:
  UserWatcher(int descriptor, Interest interest, std::function<void(Readiness)> callback, Site site)
      : number_(descriptor), interest_(interest), callback_(std::move(callback)) {
    start_watching(descriptor, wanted(), site, wanted() != 0);
  }

  void set_interest(Interest interest) {
    interest_ = interest;
    if (!calling_ && !attached() && has_loop_) {  // Its callback had closed the descriptor.
      if (fcntl(number_, F_GETFD) >= 0) start_watching(number_, wanted(), site(), keeps_alive_);
    } else if (!calling_) {
      rearm(wanted());
    }
    keep_alive(keeps_alive_);
    if (calling_ ? fcntl(number_, F_GETFD) < 0 : !attached())
      throw os_error(EBADF, describe() + ", which has been closed");
  }

  void keep_alive(bool keeps) noexcept {
    keeps_alive_ = keeps;
    set_referenced(keeps && wanted() != 0);
  }
  void on_loop_destroyed() noexcept override {
    has_loop_ = false;
    stop_watching();
  }

  void on_events(std::uint32_t events) override {
    const std::shared_ptr<UserWatcher> keep = shared_from_this();
    const bool hung_up = (events & (EPOLLHUP | EPOLLERR)) != 0;
    events = hung_up ? wanted() : events & wanted();
    calling_ = true;
    const OnExit resume([this] {
      calling_ = false;
      if (wanted() != 0) rearm(wanted());  // epoll reports a hang-up whatever is asked for.
    });
    if (events != 0) callback_({(events & EPOLLIN) != 0, (events & EPOLLOUT) != 0, hung_up});
  }

  std::string describe() const override { return "watch of descriptor " + std::to_string(number_); }

 private:
  std::uint32_t wanted() const noexcept {
    if (interest_ == Interest::none) return 0;
    return (interest_ != Interest::write ? EPOLLIN : 0U) |
           (interest_ != Interest::read ? EPOLLOUT : 0U);
  }

  int number_;
  Interest interest_;
  std::function<void(Readiness)> callback_;
  bool calling_ = false;
  bool keeps_alive_ = true;
  bool has_loop_ = true;
};

}  // namespace detail

Watch::Watch(int descriptor, Interest interest, std::function<void(Readiness)> callback, Site site)
    : watcher_(
          std::make_shared<detail::UserWatcher>(descriptor, interest, std::move(callback), site)) {}

detail::UserWatcher& Watch::watcher() const {
  if (!watcher_) detail::misuse("this Watch is empty or stopped");
  watcher_->check_thread();
  return *watcher_;
}

void Watch::stop() noexcept {
  if (watcher_ && watcher_->out_of_reach("a Watch")) {
    detail::leak(watcher_);
    return;
  }
  if (const auto stopped = std::exchange(watcher_, nullptr)) stopped->on_loop_destroyed();
}

void Watch::set_interest(Interest interest) { watcher().set_interest(interest); }
void Watch::unref() { watcher().keep_alive(false); }
void Watch::ref() { watcher().keep_alive(true); }

}  // namespace tickloop
