// The calling thread's lanes, one for each inbox that it has posted to. It leaves them when it
// ends.
#pragma once

#include <memory>

namespace tickloop::detail {

class Inbox;
class Lane;

/// Null if this thread has not posted to `inbox`.
Lane* find_lane(const Inbox& inbox) noexcept;

/// Keeps `inbox` alive from here on, so that it outlasts a post even if the task that was posted
/// destroys the loop and every `Sender`.
void remember_lane(std::shared_ptr<Inbox> inbox, Lane& lane);

/// Lets go of every lane, as happens when the thread ends.
void retire_lanes() noexcept;

/// Lets go of the inboxes whose loop is gone.
void forget_abandoned_lanes() noexcept;

}  // namespace tickloop::detail
