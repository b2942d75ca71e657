// Waiting inside a host's own loop: between two runs, the epoll descriptor is readable whenever a
// step has something to do. Within a run the loop waits as its clock asks. Loop thread only.
#pragma once

#include "core/waiting.hpp"
#include "sources/watchers.hpp"

namespace tickloop::detail {

class HostedWaiting final : public Waiting, WaitingHost {
 public:
  HostedWaiting(Core& core, Watchers& watchers, Waiting& within_run)
      : core_(core),
        watchers_(watchers),
        within_run_(within_run),
        descriptor_(watchers.epoll.open()) {
    if (!core.dispatcher.running) begin_host_wait();
  }
  HostedWaiting(const HostedWaiting&) = delete;
  HostedWaiting& operator=(const HostedWaiting&) = delete;
  ~HostedWaiting() override { end_host_wait(); }

  int descriptor() const noexcept { return descriptor_; }

  bool wait(const Slice& slice) override { return within_run_.wait(slice); }
  NextStep next_step() const noexcept override { return within_run_.next_step(); }
  bool counts_turns() const noexcept override { return within_run_.counts_turns(); }
  void on_turn_end(const Slice& slice) override { within_run_.on_turn_end(slice); }

  void on_run_begin() override {
    end_host_wait();
    // The descriptor may be readable for something unreferenced.
    if (!core_.agenda.alive()) watchers_.poll();
  }
  void on_run_end() noexcept override { begin_host_wait(); }

 private:
  void begin_host_wait() noexcept {
    host_waits_ = true;
    watchers_.epoll.drain_wake_ups();
    watchers_.epoll.begin_wait();
    core_.promises.waiting_host = this;
    on_work_changed();
  }

  void end_host_wait() noexcept {
    core_.promises.waiting_host = nullptr;
    if (std::exchange(host_waits_, false)) watchers_.epoll.end_wait();
  }

  void on_work_changed() noexcept override {
    // A step of a loop that nothing keeps alive would do nothing, and leave the descriptor
    // readable.
    const TimePoint time = core_.agenda.alive() ? next_step().real_time : never;
    if (time != TimePoint()) {
      watchers_.epoll.set_deadline(time);
      return;
    }
    core_.promises.waiting_host = nullptr;  // One wake-up serves all that follows.
    core_.mailbox->parker.unpark();
  }

  Core& core_;
  Watchers& watchers_;
  Waiting& within_run_;
  int descriptor_;
  bool host_waits_ = false;
};

}  // namespace tickloop::detail
