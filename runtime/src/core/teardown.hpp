// The one way in which accepted writes are finished when the loop may never run again. It runs no
// callback: it asks each resource in turn, and sleeps in between, until none waits. Loop thread
// only.
#pragma once

#include <cstdint>

#include "core/resource.hpp"

namespace tickloop::detail {

class Teardown {
 public:
  /// What is ending. Each waits for more than the one before it.
  enum class Of : std::uint8_t {
    io,        ///< The loop goes on with the streams, so only files are waited for.
    last_io,   ///< Also standard streams. Sockets go on being written to meanwhile.
    shutdown,  ///< Queues are dropped, but bytes that the kernel has accepted are delivered.
    loop,      ///< Or the process.
  };

  /// Returns how much of `grace` is left.
  static Duration run(Of what, Duration grace) noexcept;

  /// `resource` is asked again in the next round, if there is one.
  void ask_again(LoopResource& resource) noexcept { to_ask_.move_to_back(resource); }
  /// The same, and there is a next round.
  void wait_for(LoopResource& resource) noexcept {
    ask_again(resource);
    waits_ = true;
  }
  /// There is a next round, since a write may have got its turn.
  void go_on() noexcept { waits_ = true; }
  /// The next round comes soon.
  void note_progress() noexcept { progressed_at_ = now; }

  const Of of;
  /// These three are by the steady clock.
  const TimePoint began = std::chrono::steady_clock::now();
  TimePoint now = began;
  /// A resource may bring it forward. From then on none may wait.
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
/// Has `exit` call that, after the destructors of the static objects that are made from now on.
void tear_down_at_exit() noexcept;
/// Where a write that fails now must be noted because no callback may hear of it, or null.
Losses* unheard_losses() noexcept;

}  // namespace tickloop::detail
