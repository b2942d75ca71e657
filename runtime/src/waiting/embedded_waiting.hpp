// Waiting inside an application's own loop. Between runs, the exported descriptor is readable
// whenever a step has work to do. Within a run, `Waiting` is used as usual. Loop thread only.
#pragma once

#include "waiting/waiting.hpp"

namespace tickloop::detail {

class EmbeddedWaiting final : OuterLoop {
 public:
  EmbeddedWaiting(Core& core, Epoll& epoll, MemoryTrimmer& trimmer, const Waiting& within_run)
      : core_(core),
        epoll_(epoll),
        trimmer_(trimmer),
        within_run_(within_run),
        inner_(epoll.open()),
        exported_(epoll_create1(EPOLL_CLOEXEC)) {
    if (!exported_.valid() || !forward(EPOLL_CTL_ADD, EPOLLIN))
      throw os_error(errno, "tickloop: descriptor");
    if (!core.dispatcher.running) begin_outer_wait();
  }
  EmbeddedWaiting(const EmbeddedWaiting&) = delete;
  EmbeddedWaiting& operator=(const EmbeddedWaiting&) = delete;
  ~EmbeddedWaiting() { end_outer_wait(); }

  int descriptor() const noexcept { return exported_.get(); }

  void on_run_begin() { end_outer_wait(); }
  void on_run_end() noexcept {
    if (std::exchange(quiet_, false)) forward(EPOLL_CTL_MOD, EPOLLIN);
    trim_time_ = core_.agenda.has_ready_work() ? never : trimmer_.when_idle();
    begin_outer_wait();
  }
  /// Called when a callback has re-entered the application's loop, which then asked for a step.
  void on_nested_step() noexcept {
    if (!std::exchange(quiet_, true)) forward(EPOLL_CTL_MOD, 0);
  }

 private:
  bool forward(int operation, std::uint32_t events) noexcept {
    epoll_event event{events, {}};
    return epoll_ctl(exported_.get(), operation, inner_, &event) == 0;
  }

  void begin_outer_wait() noexcept {
    outer_loop_waits_ = true;
    parker_.drain_wake_ups();
    parker_.begin_descriptor_wait();
    core_.promises.outer_loop = this;
    on_work_changed();
  }

  void end_outer_wait() noexcept {
    core_.promises.outer_loop = nullptr;
    if (std::exchange(outer_loop_waits_, false)) parker_.end_descriptor_wait();
  }

  void on_work_changed() noexcept override {
    const TimePoint time = std::min(within_run_.next_step().real_time, trim_time_);
    if (time != TimePoint()) {
      epoll_.set_deadline(time);
      return;
    }
    core_.promises.outer_loop = nullptr;  // One wake-up covers all later changes.
    parker_.unpark();
  }

  Core& core_;
  Parker& parker_ = core_.mailbox->parker;
  Epoll& epoll_;
  MemoryTrimmer& trimmer_;
  const Waiting& within_run_;
  int inner_;
  /// An epoll set that holds only the loop's own set, so that it can be muted while sockets are
  /// ready.
  Descriptor exported_;
  bool quiet_ = false;
  /// When the application should step the loop to free the memory that a burst left behind.
  TimePoint trim_time_ = never;
  bool outer_loop_waits_ = false;
};

}  // namespace tickloop::detail
