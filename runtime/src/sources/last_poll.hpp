// Keeps a timeout from firing while the awaited reply is already in a socket, as it may be after a
// long callback. Loop thread only.
#pragma once

#include "sources/microtask_task.hpp"

namespace tickloop::detail {

/// Polls, and returns whether any I/O task is queued. Simulated I/O is never late, and does not
/// count.
bool io_is_ready() noexcept;

/// A member of the `T` on which it calls `Expire`. Destroying that object cancels the call.
template <class T, void (T::*Expire)() noexcept>
class LastPoll final : public Microtask {
 public:
  LastPoll(T& object, Site origin) noexcept : Microtask(origin), object_(object) {}
  ~LastPoll() { try_unlink(); }

  /// Calls `Expire` after the ready I/O has run. Reading a reply may take several tasks.
  void run() override {
    constexpr int most_rounds = 8;
    if (rounds_++ < most_rounds && io_is_ready()) return run_in_task(*this, Source::io);
    rounds_ = 0;
    (object_.*Expire)();
  }
  void drop() noexcept override {}
  const char* listed_as() const noexcept override { return nullptr; }

 private:
  T& object_;
  int rounds_ = 0;
};

}  // namespace tickloop::detail
