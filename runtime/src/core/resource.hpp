// Things that belong to a loop for a while: sockets, pool jobs, an `Io`, a monitor. Loop thread
// only.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "tickloop/detail/base/list.hpp"
#include "tickloop/site.hpp"
#include "tickloop/time.hpp"

namespace tickloop::detail {

struct Core;

/// While it is attached and referenced, it keeps `run()` going.
class LoopResource : public Link {
 public:
  bool attached() const noexcept { return core_ != nullptr; }
  bool referenced() const noexcept { return referenced_; }
  Site site() const noexcept { return site_; }
  virtual std::string describe() const = 0;

  void set_referenced(bool referenced) noexcept {
    if (referenced != referenced_ && attached()) toggle_referenced();
  }
  bool is_on_this_thread() const noexcept;
  /// Throws `std::logic_error` if this is attached to the loop of another thread.
  void check_thread() const;
  /// For the destructor of a handle: whether it is on another thread, and must leave this alone.
  /// That is allowed only during `exit`; otherwise this aborts with a message about `what`.
  bool out_of_reach(const char* what) const noexcept;

  // A loop that is destroyed or shut down takes these steps, each with every resource.

  /// Ends the work that may use the memory of coroutines, and says whether all of it has ended.
  /// `deadline` is empty for a destructor.
  virtual bool end_borrowing_work(std::optional<TimePoint> /*deadline*/) noexcept { return true; }
  /// Must detach, here or in `finish_closing`.
  virtual void on_loop_destroyed() noexcept = 0;
  /// In place of the last, for a loop that may run again.
  virtual void on_shutdown() noexcept { on_loop_destroyed(); }
  /// May block until `deadline`.
  virtual void finish_closing(TimePoint /*deadline*/) noexcept {}

  /// The process is exiting from the loop's thread, and the loop may never be destroyed.
  virtual void on_process_exit() noexcept {}

 protected:
  LoopResource() = default;
  ~LoopResource() { detach(); }

  /// Joins the loop of this thread.
  void attach(Site site, bool referenced);
  void detach() noexcept;
  void set_site(Site site) noexcept { site_ = site; }
  /// From now on, `exit` calls `on_process_exit`.
  static void watch_for_exit() noexcept;
  /// Until it is detached, something outside the loop may end its wait.
  void expect_outside_event() noexcept;

 private:
  void toggle_referenced() noexcept;

  Core* core_ = nullptr;
  Site site_;
  bool referenced_ = false;
  bool expects_outside_event_ = false;
};

/// Whether a callback of this thread's loop has called `exit`.
bool exiting_from_a_callback() noexcept;

struct Resources {
  /// `visit` may detach any resource, and attach more, which are not visited.
  template <class F>
  void for_each(const F& visit) noexcept {
    List<LoopResource> left;
    left.splice(all);
    while (!left.empty()) {
      LoopResource& resource = left.pop_front();
      all.push_back(resource);
      visit(resource);
    }
  }

  List<LoopResource> all;
  std::ptrdiff_t referenced = 0;
  std::ptrdiff_t expecting_outside_events = 0;
};

}  // namespace tickloop::detail
