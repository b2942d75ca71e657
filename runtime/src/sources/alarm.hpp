// Lets another thread wait for a loop's deadline on the loop's behalf.
#pragma once

#include <memory>

#include "tickloop/detail/base/list.hpp"
#include "tickloop/time.hpp"

namespace tickloop::detail {

struct Mailbox;

/// Notifies a loop that its deadline has come. Created on the loop's thread; usable on any thread.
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
  /// Requests a signal at or before `deadline`. Returns false if the loop must use its own timeout.
  virtual bool set(TimePoint deadline, TimePoint now) noexcept = 0;

 protected:
  ~Alarm() = default;

  /// The loop uses the first alarm that it was offered, until that alarm is unlinked.
  void offer_to_loop() noexcept;
};

}  // namespace tickloop::detail
