// The calling thread's queues, one for each inbox that it has posted to. It leaves them when it
// ends.
#pragma once

#include <memory>

namespace tickloop::detail {

class Inbox;
class ProducerQueue;

/// Null if this thread has not posted to `inbox`.
ProducerQueue* find_queue(const Inbox& inbox) noexcept;

/// Keeps `inbox` alive from here on, so that it outlasts a post even if the task that was posted
/// destroys the loop and every `Sender`.
void remember_queue(std::shared_ptr<Inbox> inbox, ProducerQueue& queue);

/// Lets go of every queue, as happens when the thread ends.
void retire_queues() noexcept;

/// Lets go of the inboxes whose loop is gone.
void forget_abandoned_queues() noexcept;

}  // namespace tickloop::detail
