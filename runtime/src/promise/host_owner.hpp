// The runtime's interface to the owner of a simulated host's program. Unlike other owners, it also
// owns the callbacks that its code schedules on the loop, and it can be paused. Loop thread only.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "promise/task_with_locals.hpp"
#include "tickloop/callbacks.hpp"
#include "tickloop/detail/promise/task.hpp"
#include "tickloop/source.hpp"

namespace tickloop::detail {

class Inbox;
enum class Admission : std::uint8_t;

class HostOwner : public Owner, public std::enable_shared_from_this<HostOwner> {
 public:
  struct Callback {
    virtual void call() = 0;
    CallbackId id;

   protected:
    ~Callback() = default;
  };
  /// Stored in a queue or a timer in place of one of the host's callbacks.
  struct Call {
    void operator()() const { std::shared_ptr(callback)->call(); }
    std::shared_ptr<Callback> callback;
  };

  virtual Call adopt(TaskInit task, Site site, bool repeats) = 0;
  /// May also be called on a thread that runs one of the host's jobs.
  virtual PostResult post(Inbox& inbox, TaskInit task, Site site, Admission admission) = 0;
  /// Clears a callback that fell due while the host was paused. Returns true if it had yet to run.
  virtual bool clear_held(CallbackId id) noexcept = 0;
  /// Like `Owner::admit`.
  virtual bool admit_code(Work& code) noexcept = 0;
  /// Returns a random duration for a pool job, if a job time was configured.
  virtual std::optional<Duration> job_time() = 0;
  virtual const std::string& name() const noexcept = 0;
};

template <class F>
[[gnu::noinline, gnu::cold]] auto add_callback_in_context(TaskInit task, bool repeats, Site site,
                                                          F add) {
  TaskWithLocals with_locals(task, site, repeats);
  const TaskInit whole = current_locals != nullptr ? TaskInit(std::move(with_locals)) : task;
  HostOwner* host = current_owner().host();
  const HostOwner::Call call =
      host != nullptr ? host->adopt(whole, site, repeats) : HostOwner::Call();
  const auto result = add(host != nullptr ? TaskInit(call) : whole);
  if constexpr (std::is_same_v<decltype(result), const CallbackId>) {
    if (host != nullptr) call.callback->id = result;
  }
  return result;
}

/// Passes a callback to `add`, wrapped so that it runs with the running code's `Local` values and
/// on its simulated host.
template <class F>
[[gnu::always_inline]] inline auto add_callback(TaskInit task, bool repeats, Site site, F add) {
  if (current_owner().host() == nullptr && current_locals == nullptr) [[likely]]
    return add(task);
  return add_callback_in_context(task, repeats, site, add);
}

/// Whether the running code is *muted*: it belongs to a crashed simulated host, and so must have no
/// effect. Such code is a destructor run by the crash, or has just crashed its own host.
inline bool is_muted() noexcept {
  return current_context != nullptr && current_owner().host() != nullptr &&
         current_owner().host()->dead();
}

}  // namespace tickloop::detail
