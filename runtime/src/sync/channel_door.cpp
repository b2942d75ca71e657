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
  for (std::uint64_t state = state_.load(); (state & bits) == 0;) {
    const std::uint64_t taken = state / one_place;
    if (taken >= places_ && taken - places_ >= known_freed_.load(std::memory_order_relaxed)) {
      const std::uint64_t freed = freed_.load();
      if (taken - places_ >= freed) return false;
      known_freed_.store(freed, std::memory_order_relaxed);
    }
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
  if (!waiters_.empty()) return;
  state_ &= ~waiters_bit;
  has_waiters_ = false;
}

void ChannelDoor::free_places(std::size_t count) noexcept {
  freed_ += count;
  if (has_waiters_) with_waiters([] {});
}

void ChannelDoor::wait_for_place(std::shared_ptr<Waiter> waiter) noexcept {
  with_waiters([&] {
    state_ |= waiters_bit;
    has_waiters_ = true;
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

bool AnyRemoteChannel::may_send(const std::stop_token& stop) {
  if (current_context == nullptr)
    wrong_thread("send() needs a Loop on its thread; use blocking_send()");
  return !is_cancelled(stop);
}

bool AnyRemoteChannel::may_block(const std::stop_token& stop) {
  if (current_context != nullptr)
    misuse("blocking_send() would block a loop; use send() or try_send()");
  return !stop.stop_requested() && (running_job == nullptr || !running_job->is_interrupted());
}

Promise<void> AnyRemoteChannel::send_later(ItemPointer item, const std::stop_token& stop,
                                           Site site) const {
  struct FromLoop final : ChannelDoor::Waiter {
    void finish(std::exception_ptr failure) noexcept override {
      failure ? resolver.reject(failure) : resolver.resolve();
    }

    RemoteResolver<void> resolver;
  };

  if (is_cancelled(stop)) return cancelled_wait<void>([] { return send_name; });
  auto promise = new_promise<void>();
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

bool AnyRemoteChannel::block_to_send(ItemPointer item, const std::stop_token& stop,
                                     Site site) const {
  struct FromThread final : ChannelDoor::Waiter {
    void finish(std::exception_ptr failure) noexcept override { sent.set_value(!failure); }

    std::promise<bool> sent;
  };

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

void AnyRemoteChannel::fill_place(TaskInit arrival, Site site) const noexcept {
  door_->fill_place(arrival, site);
}

void AnyRemoteChannel::arrive(const ChannelDoor& door, ItemPointer item,
                              IsArrival is_arrival) noexcept {
  if (door.channel != nullptr) door.channel->arrive(std::move(item), is_arrival);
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
