#include "tickloop/readiness.hpp"

#include <sys/epoll.h>

#include "sources/work_sources.hpp"
#include "sync/wait_queue.hpp"

namespace tickloop {
namespace detail {
namespace {

/// The waits on one descriptor. This object deletes itself when the last wait has ended, since the
/// descriptor may then be closed. After an event it stays until the checkpoint is over, because
/// most callers wait again by then, which saves a system call.
class ReadinessWaits final : public Watcher, WaitSource, public OnLoopHeap {
 public:
  static Promise<void> wait(int descriptor, std::uint32_t event, const std::stop_token& stop,
                            Site site) {
    if (is_cancelled(stop)) return cancelled_wait<void>([=] { return name_of(descriptor); });
    auto* waits = dynamic_cast<ReadinessWaits*>(this_sources().watchers.of(descriptor));
    const bool is_first = waits == nullptr;
    try {
      if (is_first) waits = new ReadinessWaits(descriptor, event, site);
    } catch (const std::system_error&) {
      return Promise<void>::reject(std::current_exception());
    }
    Promise<void> promise =
        (event == EPOLLIN ? waits->readers_ : waits->writers_).add_new<void>(stop, site);
    if (is_first) return promise;
    waits->set_site(site);
    waits->update();
    return promise;
  }

 private:
  ReadinessWaits(int descriptor, std::uint32_t event, Site site) : number_(descriptor) {
    start_watching(descriptor, event, site, true);
  }

  static std::string name_of(int descriptor) {
    return "wait for descriptor " + std::to_string(descriptor);
  }
  std::string describe() const override { return name_of(number_); }
  std::string describe_wait() const override { return describe(); }

  void on_events(std::uint32_t events) override {
    if ((events & (EPOLLHUP | EPOLLERR)) != 0) events = EPOLLIN | EPOLLOUT;
    if ((events & EPOLLIN) != 0) settle_all(readers_, 0);
    if ((events & EPOLLOUT) != 0) settle_all(writers_, 0);
    if (!readers_.empty() || !writers_.empty()) return update();
    current_core->dispatcher.checkpoint.continue_with(last_look_);
  }
  bool is_idle() const noexcept override { return last_look_.linked(); }
  void on_wait_withdrawn() noexcept override {
    if (!is_settling_) update();
  }
  void on_loop_destroyed() noexcept override { delete this; }
  void on_replaced() noexcept override {
    stop_watching();
    update();
  }

  void settle_all(WaitQueue<>& waits, int error) noexcept {
    is_settling_ = true;
    while (QueuedWait* wait = waits.next())
      error == 0 ? wait->give<void>()
                 : wait->fail(failure_of(error, [this] { return describe(); }));
    is_settling_ = false;
  }

  /// May delete this.
  void update() noexcept {
    last_look_.try_unlink();
    const std::uint32_t events =
        (readers_.empty() ? 0U : EPOLLIN) | (writers_.empty() ? 0U : EPOLLOUT);
    if (events != 0) rearm(events);
    if (events != 0 && attached()) return;
    settle_all(readers_, EBADF);
    settle_all(writers_, EBADF);
    delete this;
  }

  int number_;
  bool is_settling_ = false;
  MemberMicrotask<ReadinessWaits, &ReadinessWaits::update> last_look_{*this, Site()};
  WaitQueue<> readers_{*this, AnyWaitQueue::Kind::plain};
  WaitQueue<> writers_{*this, AnyWaitQueue::Kind::plain};
};

}  // namespace
}  // namespace detail

Promise<void> readable(int descriptor, const std::stop_token& stop, Site site) {
  return detail::ReadinessWaits::wait(descriptor, EPOLLIN, stop, site);
}

Promise<void> writable(int descriptor, const std::stop_token& stop, Site site) {
  return detail::ReadinessWaits::wait(descriptor, EPOLLOUT, stop, site);
}

}  // namespace tickloop
