// Objects that are attached to a loop for a while: sockets, pool jobs, an `Io`, a monitor. Loop
// thread only.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "tickloop/detail/base/list.hpp"
#include "tickloop/site.hpp"
#include "tickloop/time.hpp"

namespace tickloop::detail {

struct Core;
class Teardown;

/// A resource keeps `run()` going while it is attached and referenced.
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
  /// For the destructor of a handle: returns true if the caller is not on the loop's thread, and so
  /// must not touch the resource. That is allowed only during `exit`; see `abort_unless_exiting`.
  bool out_of_reach(const char* what) const noexcept;

  // A loop that is destroyed or shut down calls these on every resource.

  /// Ends the work that may use the memory of coroutines, and returns whether all of it has ended.
  /// `deadline` is empty for a destructor.
  virtual bool end_borrowing_work(std::optional<TimePoint> /*deadline*/) noexcept { return true; }
  /// Flushes as much of the accepted writes as it can without blocking.
  virtual void finish_writes(Teardown& /*teardown*/) noexcept {}
  /// Must call `detach`.
  virtual void on_loop_destroyed() noexcept = 0;
  /// Called instead of `on_loop_destroyed` if the loop may run again.
  virtual void on_shutdown() noexcept { on_loop_destroyed(); }

 protected:
  LoopResource() = default;
  ~LoopResource() { detach(); }

  /// Attaches the resource to the calling thread's loop.
  void attach(Site site, bool referenced);
  void detach() noexcept;
  void set_site(Site site) noexcept { site_ = site; }
  /// Declares that an event from outside the loop may end the resource's wait, until `detach`.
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

/// Counts the writes that were lost with no promise to report the failure.
struct Losses {
  void add(std::string what) noexcept {
    if (count++ == 0) first = std::move(what);
  }
  /// Writes one line to standard error if anything was lost.
  void report() noexcept;

  std::string first;
  std::size_t count = 0;
};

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
  /// Cleared when a loop or an `Io`, which may be static, is created. The next run then calls
  /// `watch_for_exit` again.
  bool watches_for_exit = false;
  /// How much of the last `Io`'s grace period is left for finishing writes.
  Duration grace = Duration::max();
  /// The teardown in progress, or null.
  Teardown* teardown = nullptr;
  /// Writes that were refused, and whose promises are to be rejected in a later task.
  Losses refused_writes;
};

}  // namespace tickloop::detail
