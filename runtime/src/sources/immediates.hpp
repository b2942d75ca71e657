// `set_immediate`. Under Node, immediates have their own queue; in a browser they are posted tasks.
// Loop thread only.
#pragma once

#include <cstddef>

#include "core/callback_task.hpp"

namespace tickloop::detail {

class Immediates final : CallbackTask::Runner {
 public:
  explicit Immediates(Core& core) noexcept : core_(core) {}

  [[gnu::flatten]] CallbackId add(TaskInit callback, Site site) {
    const CallbackId id = core_.callbacks.add(callback, site, Kind::immediate);
    try {
      CallbackTask task(core_, *this, id, Source::immediate);
      core_.queues.add(core_.rules.phases ? Source::immediate : Source::posted,
                       TaskInit(std::move(task)), site);
    } catch (...) {
      core_.callbacks.remove(id);
      throw;
    }
    ++referenced_;
    return id;
  }

  /// Called when an immediate becomes referenced or stops being referenced. As in Node, only
  /// referenced immediates keep the loop from blocking.
  void count_reference(bool referenced) noexcept {
    referenced_ = referenced ? referenced_ + 1 : referenced_ - 1;
    core_.agenda.set_ready(Source::immediate, referenced_ != 0 && core_.rules.phases);
  }

 private:
  void run_queued(CallbackId id) override {
    if (core_.callbacks.referenced(id)) count_reference(false);
    core_.callbacks.run(id);
  }

  Core& core_;
  std::size_t referenced_ = 0;
};

}  // namespace tickloop::detail
