// The changes and the waits of a `PathWatch`, real or simulated. Loop thread only.
#pragma once

#include <deque>
#include <map>

#include "port/port.hpp"
#include "tickloop/path_watch.hpp"

namespace tickloop::detail {

class PathWatchCore : public LoopResource, WaitSource {
 public:
  using Kind = PathChange::Kind;

  static PathWatch handle_of(const std::shared_ptr<PathWatchCore>& core);

  Promise<PathChange> next(const std::stop_token& stop, Site site);
  /// `name` is an entry of the watched directory, or empty for the watched path itself.
  void note(Kind kind, const std::string& name = {}) noexcept;
  /// Once the changes recorded so far have been delivered, every wait rejects with `reason`.
  void fail(std::exception_ptr reason) noexcept;
  void on_last_handle_gone() noexcept;
  std::string describe() const final;

 protected:
  PathWatchCore(std::filesystem::path path, Site site);
  ~PathWatchCore() = default;

  /// Stops watching. The implementation must not call `note` afterwards.
  virtual void stop_following() noexcept = 0;

  const std::filesystem::path path_;

 private:
  std::string describe_wait() const final { return describe(); }
  void on_loop_destroyed() noexcept final { on_last_handle_gone(); }
  void on_take_started(const QueuedWait& wait) noexcept final;
  void on_wait_withdrawn() noexcept final { set_referenced(!waits_.empty()); }
  void serve() noexcept;
  void serve_later() noexcept;

  std::map<std::string, Kind> changes_;
  /// Oldest first.
  std::deque<std::map<std::string, Kind>::iterator> order_;
  /// A `lost` event is pending. It replaces all other changes until it is delivered.
  bool has_lost_ = false;
  std::exception_ptr failure_;
  WaitQueue<> waits_{*this};
  MemberMicrotask<PathWatchCore, &PathWatchCore::serve> task_{*this, Site()};
};

}  // namespace tickloop::detail
