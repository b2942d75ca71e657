// The loop's epoll set: watched descriptors, the inbox's wake-up, and a timer. It is made on first
// use, so a loop that watches nothing pays nothing. Loop thread only.
#pragma once

#include <sys/epoll.h>
#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "tickloop/detail/descriptor.hpp"
#include "tickloop/detail/watcher.hpp"

namespace tickloop::detail {

class Poller {
 public:
  explicit Poller(Engine& engine) noexcept : engine_(engine) {}
  Poller(const Poller&) = delete;
  Poller& operator=(const Poller&) = delete;
  ~Poller();

  void add(Watcher& watcher, std::uint32_t events);
  void rearm(Watcher& watcher, std::uint32_t events) noexcept;
  void remove(Watcher& watcher) noexcept;
  [[nodiscard]] bool watching() const noexcept { return watchers_ != 0; }

  /// Queues an I/O task for each descriptor that is ready, and says whether there was one.
  bool poll() { return watching() && take_events(0); }
  /// As `poll`, unless the last look is newer than the last call of this.
  void poll_unless_fresh() {
    if (watching() && !std::exchange(fresh_, false)) take_events(0);
    fresh_ = false;
  }
  [[nodiscard]] bool fresh() const noexcept { return fresh_; }
  void forget_last_poll() noexcept { fresh_ = false; }
  /// Sleeps until a descriptor is ready, a post comes, or `deadline`; but not if `has_work()`.
  void sleep(const std::function<bool()>& has_work, TimePoint deadline);

  // For a host that waits on the epoll descriptor itself.

  int lend_descriptor();
  [[nodiscard]] bool lent() const noexcept { return lent_; }
  /// Makes the descriptor readable when there is next something to do.
  void rest() noexcept;
  void rise() noexcept;
  /// The host's own code has made a deadline, or work that is ready now.
  void deadline_added() noexcept;
  void work_added() noexcept;

 private:
  /// A child of `fork` shares the descriptors with its parent, and must leave them alone.
  [[nodiscard]] bool inherited() const noexcept { return getpid() != process_; }
  void open();
  bool take_events(int timeout_ms);
  void queue_event(std::uint64_t key, std::uint32_t events);
  [[nodiscard]] Watcher* find(std::uint64_t key) const noexcept;
  int control(int operation, const Watcher& watcher, std::uint32_t events) const noexcept;
  void set_timer(TimePoint deadline) noexcept;
  void drain_wake_ups() noexcept;

  Engine& engine_;
  Descriptor epoll_;
  Descriptor timer_;
  /// The parker owns it.
  int wake_up_ = -1;
  pid_t process_ = 0;
  TimePoint timer_set_for_ = never;
  /// A waker may have claimed the wake-up and not yet written it, so these are counted.
  std::uint64_t wake_ups_owed_ = 0;
  std::vector<epoll_event> events_;
  /// Not empty only after running out of memory. epoll would not tell of these again.
  std::span<epoll_event> undelivered_;
  std::vector<Watcher*> by_descriptor_;
  std::size_t watchers_ = 0;
  std::uint32_t last_serial_ = 0;
  bool fresh_ = false;
  bool lent_ = false;
  bool resting_ = false;
};

}  // namespace tickloop::detail
