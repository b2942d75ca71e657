// An epoll set that also ends a wait when a post comes or a deadline passes. Its descriptors are
// made on first use, so a loop that watches nothing pays nothing. Loop thread only.
#pragma once

#include <sys/epoll.h>
#include <sys/types.h>
#include <cstdint>
#include <span>
#include <vector>

#include "base/descriptor.hpp"
#include "inbox/parker.hpp"

namespace tickloop::detail {

class Epoll {
 public:
  explicit Epoll(Parker& parker) noexcept : parker_(parker) {}
  Epoll(const Epoll&) = delete;
  Epoll& operator=(const Epoll&) = delete;
  ~Epoll();

  /// Gives the set's own descriptor. This comes before any other call.
  int open();
  /// As `epoll_ctl`, with `key` as the event's data. Gives 0 or an error number.
  int control(int operation, int descriptor, std::uint32_t events, std::uint64_t key) noexcept;
  /// The events last until the next call. Among them may be the set's own, whose keys are the two
  /// highest numbers.
  std::span<epoll_event> take_events(bool block) noexcept;

  /// Makes the set readable at `deadline`, in place of an earlier setting.
  void set_deadline(TimePoint deadline) noexcept;
  [[nodiscard]] TimePoint deadline() const noexcept { return deadline_; }

  /// Between these two, a post makes the set readable. The caller looks for work once more after
  /// the first.
  void begin_wait() noexcept { parker_.begin_descriptor_wait(); }
  void end_wait() noexcept;

 private:
  /// A child of `fork` shares the descriptors with its parent, and must leave them alone.
  [[nodiscard]] bool inherited() const noexcept { return getpid() != process_; }

  Parker& parker_;
  Descriptor epoll_;
  Descriptor timer_;
  /// The parker owns it.
  int wake_up_ = -1;
  pid_t process_ = 0;
  TimePoint deadline_ = never;
  /// A waker may have claimed the wake-up and not yet written it, so these are counted.
  std::uint64_t wake_ups_owed_ = 0;
  std::vector<epoll_event> events_;
};

}  // namespace tickloop::detail
