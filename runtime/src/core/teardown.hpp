// Finishes accepted writes when the loop may never run again. It runs no callback. Each round calls
// `finish_writes` on the resources and then sleeps, until no resource asks to be waited for. Loop
// thread only.
#pragma once

#include <cstdint>

#include "core/resource.hpp"

namespace tickloop::detail {

class Teardown {
 public:
  /// What is ending. Each value waits for more than the previous one.
  enum class Of : std::uint8_t {
    io,        ///< The loop still serves the streams, so only files are waited for.
    last_io,   ///< Also waits for standard streams. Sockets are still written to meanwhile.
    shutdown,  ///< Queues are dropped, but bytes that the kernel has accepted are delivered.
    loop,      ///< The loop or the whole process is ending.
  };

  /// Returns how much of `grace` is left.
  static Duration run(Of what, Duration grace) noexcept;

  /// Calls `finish_writes` on `resource` again in the next round, if there is one.
  void ask_again(LoopResource& resource) noexcept { to_ask_.move_to_back(resource); }
  /// Like `ask_again`, and also requests another round.
  void wait_for(LoopResource& resource) noexcept {
    ask_again(resource);
    waits_ = true;
  }
  /// Requests another round, since a write that waited behind another may now be able to start.
  void go_on() noexcept { waits_ = true; }
  /// Shortens the sleep before the next round.
  void note_progress() noexcept { progressed_at_ = now; }

  const Of of;
  /// `began`, `now` and `deadline` are on the steady clock.
  const TimePoint began = std::chrono::steady_clock::now();
  TimePoint now = began;
  /// A resource may make the deadline earlier. Once it has passed, no resource may wait.
  TimePoint deadline = never;
  Losses losses;

 private:
  explicit Teardown(Of what) noexcept : of(what) {}

  List<LoopResource> to_ask_;
  TimePoint progressed_at_ = began;
  bool waits_ = false;
};

/// Runs a teardown of this thread's loop, if it has one and `exit` has been called.
void finish_writes_if_exiting() noexcept;
/// Makes `exit` call `finish_writes_if_exiting`, after the destructors of the static objects that
/// are created from now on.
void tear_down_at_exit() noexcept;
/// Returns where to record a write that fails now, if no callback can report it; otherwise null.
Losses* unheard_losses() noexcept;

}  // namespace tickloop::detail
