#include "sync/channel_door.hpp"

#include <algorithm>
#include <future>

#include "inbox/pool_thread.hpp"
#include "sync/channel_core.hpp"
#include "tickloop/remote_resolver.hpp"

namespace tickloop::detail {

ChannelDoor::ChannelDoor(ChannelCore& core, std::shared_ptr<Mailbox> mailbox,
                         std::size_t capacity) noexcept
    : channel(&core), mailbox_(std::move(mailbox)), places_(std::max<std::size_t>(capacity, 1)) {}

bool ChannelDoor::take_place_unless(std::uint64_t bits) noexcept {
  for (std::uint64_t state = state_.load(); (state & bits) == 0 && state / one_place < places_;) {
    if (state_.compare_exchange_weak(state, state + one_place)) return true;
  }
  return false;
}

void ChannelDoor::fill_place(ItemPointer item, Site site) noexcept {
  tell_channel(
      [item = std::move(item)](ChannelCore& core) mutable { core.arrive(std::move(item)); }, site);
}

template <class F>
void ChannelDoor::with_waiters(const F& change) noexcept {
  std::shared_ptr<Waiter> finished;
  std::unique_lock lock(mutex_);
  change();
  while (!waiters_.empty() && (closed() || take_place_unless(closed_bit))) {
    finished = std::move(waiters_.pop_front().self);
    if (!closed()) fill_place(std::move(finished->item), finished->site);
    finished->finish(closed() ? send_failure(error_) : nullptr);
    if (!finished->item) continue;
    // The item's destructor may use this channel.
    lock.unlock();
    finished.reset();
    lock.lock();
  }
  if (waiters_.empty()) state_ &= ~waiters_bit;
}

void ChannelDoor::free_place() noexcept {
  if ((state_.fetch_sub(one_place) & waiters_bit) != 0) with_waiters([] {});
}

void ChannelDoor::wait_for_place(std::shared_ptr<Waiter> waiter) noexcept {
  with_waiters([&] {
    state_ |= waiters_bit;
    waiters_.push_back(*waiter);
    waiter->self = waiter;
  });
}

bool ChannelDoor::withdraw(Waiter& waiter) noexcept {
  std::shared_ptr<Waiter> taken;
  with_waiters([&] {
    taken = std::move(waiter.self);
    if (taken) waiter.unlink();
  });
  return taken != nullptr;
}

void ChannelDoor::close(const std::exception_ptr& error) noexcept {
  with_waiters([&] {
    if ((state_.fetch_or(closed_bit) & closed_bit) == 0) error_ = error;
  });
}

std::exception_ptr ChannelDoor::error() const noexcept {
  const std::scoped_lock lock(mutex_);
  return error_;
}

ChannelDoor& AnyRemoteChannel::door() const {
  if (!door_) misuse("this RemoteChannel is empty or moved from");
  return *door_;
}

Promise<void> AnyRemoteChannel::send(ItemPointer item, const std::stop_token& stop,
                                     Site site) const {
  struct FromLoop final : ChannelDoor::Waiter {
    void finish(std::exception_ptr failure) noexcept override {
      failure ? resolver.reject(failure) : resolver.resolve();
    }

    RemoteResolver<void> resolver;
  };

  if (current_context == nullptr)
    wrong_thread("send() needs a Loop on its thread; use blocking_send()");
  if (is_cancelled(stop)) return cancelled_wait<void>([] { return send_name; });
  auto promise = new_promise<void>();
  if (take_place()) {
    fill_place(std::move(item), site);
    Access::state(promise).fulfil();
    return promise;
  }
  const auto waiter = std::make_shared<FromLoop>();
  waiter->item = std::move(item);
  waiter->site = site;
  waiter->resolver = remote_resolver_of(Access::state(promise), RemoteUse::channel_send, site);
  const auto withdraw = [door = door_->shared_from_this(), waiter](bool /*for_good*/) {
    return door->withdraw(*waiter);
  };
  new RemoteWait(send_name, Access::state(promise), PendingWait::Role::active, withdraw, stop,
                 site);
  door_->wait_for_place(waiter);
  return promise;
}

bool AnyRemoteChannel::blocking_send(ItemPointer item, const std::stop_token& stop,
                                     Site site) const {
  struct FromThread final : ChannelDoor::Waiter {
    void finish(std::exception_ptr failure) noexcept override { sent.set_value(!failure); }

    std::promise<bool> sent;
  };

  if (current_context != nullptr)
    misuse("blocking_send() would block a loop; use send() or try_send()");
  if (stop.stop_requested() || (running_job != nullptr && running_job->is_interrupted()))
    return false;
  if (take_place()) {
    fill_place(std::move(item), site);
    return true;
  }
  const auto waiter = std::make_shared<FromThread>();
  waiter->item = std::move(item);
  waiter->site = site;
  const std::stop_token interruption =
      running_job != nullptr ? running_job->interruption() : std::stop_token();
  std::future<bool> sent = waiter->sent.get_future();
  door_->wait_for_place(waiter);
  const auto give_up = [&] {
    if (door_->withdraw(*waiter)) waiter->sent.set_value(false);
  };
  const std::stop_callback on_stop(stop, give_up);
  const std::stop_callback on_interrupt(interruption, give_up);
  return sent.get();
}

bool AnyRemoteChannel::take_place() const { return door().take_place(); }

void AnyRemoteChannel::fill_place(ItemPointer item, Site site) const noexcept {
  door_->fill_place(std::move(item), site);
}

void AnyRemoteChannel::close(const std::exception_ptr& error, Site site) const {
  door().close(error);
  door_->tell_channel([](ChannelCore& core) { core.close(nullptr); }, site);
}

bool AnyRemoteChannel::closed() const { return door().closed(); }

}  // namespace tickloop::detail
