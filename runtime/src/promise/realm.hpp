// One run of a simulated host's program. Unlike an `Owner` it also has the callbacks that its code
// gives to the loop, and it can be paused. Every owner that is made in it belongs to it. Loop
// thread only.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "promise/owner.hpp"
#include "tickloop/callbacks.hpp"
#include "tickloop/detail/promise/task.hpp"

namespace tickloop::detail {

class Realm final : public std::enable_shared_from_this<Realm> {
 public:
  class Callback;

  /// Stands in a queue or a timer for a `Callback`.
  struct Call {
    void operator()() const;
    void set_id(CallbackId id) const noexcept;

    std::shared_ptr<Callback> callback;
  };

  static std::shared_ptr<Realm> make(std::string name);
  explicit Realm(std::string host_name) : name(std::move(host_name)) {}

  Owner& root() const noexcept { return *root_; }
  Call adopt(TaskInit task, Site site, bool repeats);
  /// For a callback that fell due in a pause. Says whether it was still to run.
  bool clear_held(CallbackId id) noexcept;
  /// Says whether owned code may run now. If not, keeps `microtask` for later.
  bool admit(Microtask& microtask) noexcept;

  void pause() noexcept { paused_ = true; }
  void resume();
  /// Nothing of it runs from now on, apart from code that is on the stack.
  void mute() noexcept { ended_ = true; }
  /// Follows `mute`. It destroys the work: at once, or if this is running, when that has suspended.
  void destroy_work() noexcept;
  /// Whether any of its code is on the stack.
  bool is_running() const noexcept;
  bool ended() const noexcept { return ended_; }

  const std::string name;
  /// Its loop's inbox.
  const void* const posts = current_context->own_posts;
  /// How long a pool job takes. It may be null.
  std::function<Duration()> job_time;

 private:
  friend class Owner;

  void note_run(Site site) const noexcept;

  Owner* root_ = nullptr;
  List<Owner::InRealm> owners_;
  List<Callback> callbacks_;
  List<Microtask> held_microtasks_;
  std::vector<Call> held_calls_;
  std::size_t calls_owed_ = 0;
  bool paused_ = false;
  bool ended_ = false;
};

/// On a thread of the pool: that of the job which is running, or null.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local Realm* jobs_realm;

/// That of the running code, or null. The thread has a loop.
inline Realm* current_realm() noexcept {
  if (current_context->owner == nullptr) [[likely]]
    return nullptr;
  return current_context->owner->realm();
}

/// Whether the running code is a destructor of a host that has crashed, or has just crashed its
/// own.
inline bool is_muted() noexcept {
  return current_context != nullptr && current_realm() != nullptr && current_realm()->ended();
}

}  // namespace tickloop::detail
