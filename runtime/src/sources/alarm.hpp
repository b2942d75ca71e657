// How another thread waits for a loop's deadline in its stead.
#pragma once

#include <memory>

#include "tickloop/detail/base/list.hpp"
#include "tickloop/time.hpp"

namespace tickloop::detail {

struct Mailbox;

/// Tells a loop that its deadline has come. Made on the loop's thread, and used on any.
class DeadlineSignal {
 public:
  DeadlineSignal();
  void send(TimePoint deadline, TimePoint woke) const noexcept;

 private:
  std::shared_ptr<Mailbox> mailbox_;
};

/// Sends a `DeadlineSignal` at the time that it is set to. Loop thread only.
class Alarm : public Link {
 public:
  /// Has a signal come at `deadline` or before. False if the loop must keep its own time.
  virtual bool set(TimePoint deadline, TimePoint now) noexcept = 0;

 protected:
  ~Alarm() = default;

  /// The loop uses the first that it was offered, until that is unlinked.
  void offer_to_loop() noexcept;
};

}  // namespace tickloop::detail
