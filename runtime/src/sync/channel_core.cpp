#include "sync/channel_core.hpp"

#include "core/core.hpp"
#include "sync/channel_door.hpp"

namespace tickloop::detail {

/// A send that waits for room. Unlike a receive it goes on if its promise is dropped.
class PendingSend final : public Microtask, CancellableWait, public OnLoopHeap {
 public:
  PendingSend(ChannelItem& item, StateOf<void>& promise, const std::stop_token& stop,
              Site origin) noexcept
      : Microtask(origin), item_(item), promise_(&promise) {
    item.send_ = this;
    promise.observe(*this);
    join_current_owner(false);
    listen(stop, origin);
  }

  using CancellableWait::stop_requested;

  // Each of these ends it.

  void accept() noexcept { finish()->fulfil(); }
  void refuse(std::exception_ptr reason) noexcept {
    const ItemPointer item = take_item_out();
    finish()->reject(std::move(reason));
  }
  void cancel() noexcept override {
    refuse(cancellation_of([] { return send_name; }));
  }

 private:
  ItemPointer take_item_out() noexcept {
    item_.unlink();
    return ItemPointer(&item_);
  }

  Producer<StateOf<void>> finish() noexcept {
    item_.send_ = nullptr;
    Producer<StateOf<void>> promise = std::move(promise_);
    promise->withdraw(*this);
    delete this;
    return promise;
  }

  const char* describe() const noexcept override { return send_name; }
  void run() override { drop(); }
  void drop() noexcept override {
    const ItemPointer item = take_item_out();
    finish();
  }

  ChannelItem& item_;
  Producer<StateOf<void>> promise_;
};

std::exception_ptr send_failure(const std::exception_ptr& error) noexcept {
  return error ? error : failure_of(EPIPE, [] { return "send to a Channel that is closed"; });
}

ChannelCore::ChannelCore(Kind kind, std::size_t capacity, GiveEnd end, Site site)
    : kind_(kind), capacity_(capacity), end_(end) {
  attach(site, false);
}

ChannelCore::~ChannelCore() {
  if (door_) {
    door_->channel = nullptr;
    door_->close(nullptr);
  }
  receives_.cancel_all();
  while (!lent_.empty()) lent_.pop_front().lender_ = nullptr;
  buffer_.splice(waiting_);
  while (!buffer_.empty()) {
    if (PendingSend* send = buffer_.front().send_) {
      send->cancel();
    } else {
      delete &buffer_.pop_front();
    }
  }
}

void ChannelCore::on_loop_destroyed() noexcept {
  closed_ = true;
  taken_ = {};
  if (door_) door_->close(nullptr);
  detach();
}

const char* ChannelCore::wait_name() const noexcept {
  return kind_ == Kind::channel ? "receive from a Channel" : "next of an AsyncGenerator";
}

std::string ChannelCore::describe_wait() const { return wait_name(); }

bool ChannelCore::closed() const noexcept { return closed_ || (door_ && door_->closed()); }

bool ChannelCore::has_room() noexcept {
  return !closed() && waiting_.empty() && (size_ < capacity_ || has_receiver());
}

void ChannelCore::put(ItemPointer item) noexcept {
  item->number_ = ++admitted_;
  // Nobody waits while there is an item, so this one does not overtake another.
  if (QueuedWait* receive = receives_.next()) {
    lend(std::move(item), *receive->finish());
    update_reference();
  } else {
    buffer_.push_back(*item.release());
    ++size_;
  }
}

Promise<void> ChannelCore::send(ItemPointer item, const std::stop_token& stop, Site site) {
  if (stop.stop_requested()) return cancelled_at_once<void>([] { return send_name; });
  if (closed()) return Promise<void>::reject(send_failure(door_ ? door_->error() : error_));
  if (has_room()) {
    put(std::move(item));
    return taken_;
  }
  auto promise = Access::make<Promise<void>>(new StateOf<void>);
  new PendingSend(*item, Access::state(promise), stop, site);
  waiting_.push_back(*item.release());
  return promise;
}

void ChannelCore::receive(PromiseState& promise, const std::stop_token& stop, Site site) {
  if (stop.stop_requested()) return promise.reject(cancellation_of([this] { return wait_name(); }));
  // Nobody waits while there is an item.
  if (size_ != 0) {
    lend_next(promise);
    if (waiting_.empty()) return;
  } else {
    set_site(site);
    receives_.add(promise, stop, site);
    if (waiting_.empty() && !closed_) return update_reference();
  }
  serve();
}

void ChannelCore::serve(bool despite_loans) noexcept {
  while (true) {
    if (!waiting_.empty() && (size_ < capacity_ || (size_ == 0 && has_receiver()))) {
      admit_next();
    } else if (QueuedWait* receive = receives_.next(); receive != nullptr && size_ != 0) {
      lend_next(*receive->finish());
    } else if (receive == nullptr || !has_ended()) {
      break;
    } else if (lent_.empty() || despite_loans || kind_ == Kind::generator) {
      give_end(*receive->finish());
    } else {
      if (!after_races_.linked()) current_core->dispatcher.checkpoint.continue_with(after_races_);
      break;
    }
  }
  update_reference();
}

void ChannelCore::admit_next() noexcept {
  ChannelItem& item = waiting_.front();
  if (item.send_ != nullptr && item.send_->stop_requested()) return item.send_->cancel();
  item.number_ = ++admitted_;
  buffer_.push_back(waiting_.pop_front());
  ++size_;
  if (item.send_ != nullptr) item.send_->accept();
}

void ChannelCore::lend_next(PromiseState& receive) noexcept {
  const bool is_returned =
      !returned_.empty() && (buffer_.empty() || returned_.begin()->first < buffer_.front().number_);
  ItemPointer item = is_returned ? std::move(returned_.extract(returned_.begin()).mapped())
                                 : ItemPointer(&buffer_.pop_front());
  --size_;
  if (std::exchange(item->remote_, false)) door_->free_place();
  lend(std::move(item), receive);
}

void ChannelCore::lend(ItemPointer item, PromiseState& receive) noexcept {
  if (!item->lend_to(receive)) return;
  item->lender_ = this;
  lent_.push_back(*item.release());
}

// An item that another thread sent before the close may still be in the inbox.
bool ChannelCore::has_ended() const noexcept {
  return closed_ && waiting_.empty() && (!door_ || !attached() || door_->is_empty());
}

void ChannelCore::give_end(PromiseState& receive) noexcept {
  if (!error_ || (failed_next_.get() != nullptr && !failed_next_->passed_over()))
    return end_(receive);
  if (kind_ == Kind::generator) failed_next_ = Handle<PromiseState>(&receive);
  receive.reject(error_);
}

void ChannelItem::end_loan(void* unseen) noexcept {
  ItemPointer self(this);
  if (lender_ == nullptr) return;
  unlink();
  if (unseen != nullptr) std::exchange(lender_, nullptr)->take_back(std::move(self), unseen);
}

void ChannelCore::take_back(ItemPointer item, void* unseen) noexcept {
  const std::shared_ptr<ChannelCore> keep = weak_from_this().lock();
  try {
    item->take_back(unseen);
  } catch (...) {
    return close(std::current_exception());  // Receivers must not go on as if there were no gap.
  }
  if (const std::uint64_t number = item->number_;
      buffer_.empty() || number < buffer_.front().number_) {
    buffer_.push_front(*item.release());
  } else {
    until_memory_allows([&] { returned_.try_emplace(number, std::move(item)); });
  }
  ++size_;
  serve();
}

void ChannelCore::close(std::exception_ptr error) noexcept {
  if (std::exchange(closed_, true)) return;
  const std::shared_ptr<ChannelCore> keep = weak_from_this().lock();
  if (door_) door_->close(error);
  error_ = door_ ? door_->error() : std::move(error);
  List<ChannelItem> left;
  left.splice(waiting_);
  while (!left.empty()) {
    if (PendingSend* send = left.front().send_) {
      send->refuse(send_failure(error_));
    } else {
      waiting_.push_back(left.pop_front());
    }
  }
  serve();
}

std::shared_ptr<ChannelDoor> ChannelCore::add_remote() {
  if (!door_) {
    door_ = std::make_shared<ChannelDoor>(*this, this_core().mailbox, capacity_);
    if (closed_) door_->close(error_);
    if (attached()) expect_outside_event();
  }
  const auto release = [door = door_, site = site()](ChannelDoor* /*same*/) {
    door->tell_channel(
        [](ChannelCore& channel) {
          --channel.remotes_;
          channel.update_reference();
        },
        site);
  };
  ++remotes_;
  update_reference();
  return {door_.get(), release};
}

void ChannelCore::arrive(ItemPointer item) noexcept {
  const std::shared_ptr<ChannelCore> keep = shared_from_this();
  if (item) {
    item->remote_ = true;
    waiting_.push_back(*item.release());
  } else {
    door_->free_place();
  }
  serve();
}

AnyChannel::AnyChannel(std::size_t capacity, GiveEnd end, Site site)
    : core_(new ChannelCore(ChannelCore::Kind::channel, capacity, end, site),
            [](ChannelCore* core) {
              if (!core->out_of_reach("a Channel")) delete core;
            }) {}

ChannelCore& AnyChannel::core() const {
  if (!core_) misuse("this Channel is moved from");
  if (core_->attached() && !core_->is_on_this_thread())
    wrong_thread("a Channel was used on a thread other than its loop's; use channel.remote()");
  return *core_;
}

Promise<void> AnyChannel::send(ItemPointer item, const std::stop_token& stop, Site site) const {
  return core().send(std::move(item), stop, site);
}

bool AnyChannel::has_room() const { return core().has_room(); }

void AnyChannel::put(ItemPointer item) const noexcept { core_->put(std::move(item)); }

void AnyChannel::receive(PromiseState& promise, const std::stop_token& stop, Site site) const {
  core().receive(promise, stop, site);
}

void AnyChannel::close(std::exception_ptr error) const { core().close(std::move(error)); }

bool AnyChannel::closed() const { return core().closed(); }

std::size_t AnyChannel::size() const { return core().size(); }

AnyRemoteChannel AnyChannel::remote() const { return AnyRemoteChannel(core().add_remote()); }

}  // namespace tickloop::detail
