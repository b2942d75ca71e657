// A task that represents a callback with an id, such as an immediate, in a queue. The callback,
// which can be cleared or unreferenced, keeps the loop alive; the task does not. Loop thread only.
#pragma once

#include <utility>

#include "core/core.hpp"

namespace tickloop::detail {

class CallbackTask {
 public:
  class Runner {
   public:
    /// Runs a callback that is still live.
    virtual void run_queued(CallbackId id) = 0;

   protected:
    ~Runner() = default;
  };

  /// The callback is attributed to `source`, whichever queue it waits in.
  CallbackTask(Core& core, Runner& runner, CallbackId id, Source source) noexcept
      : core_(&core), runner_(runner), id_(id), source_(source) {
    --core.agenda.alive_count;  // Offsets the increment made when the task is queued.
  }
  CallbackTask(CallbackTask&& other) noexcept
      : core_(std::exchange(other.core_, nullptr)),
        runner_(other.runner_),
        id_(other.id_),
        source_(other.source_) {}
  ~CallbackTask() {
    if (core_ != nullptr) ++core_->agenda.alive_count;
  }

  void operator()() {
    Core& core = *std::exchange(core_, nullptr);
    ++core.agenda.alive_count;
    const bool live = core.callbacks.live(id_);
    core.dispatcher.source = live ? source_ : Source::script;
    if (live) runner_.run_queued(id_);
  }

 private:
  Core* core_;
  Runner& runner_;
  CallbackId id_;
  Source source_;
};

}  // namespace tickloop::detail
