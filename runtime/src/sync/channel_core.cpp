#include "sync/channel_core.hpp"

#include "core/core.hpp"
#include "sync/channel_door.hpp"

namespace tickloop::detail {

/// A send that waits for room. Unlike a receive, it continues if its promise is dropped.
class PendingSend final : public PendingWait, public OnLoopHeap {
 public:
  PendingSend(ChannelItem& item, PromiseState& result, const std::stop_token& stop,
              Site origin) noexcept
      : PendingWait(origin), item_(item) {
    item.send_ = this;
    begin_wait(&result, Role::active, stop);
  }

  // Each of these functions ends the send and deletes this object.
  void accept() noexcept {
    item_.send_ = nullptr;
    static_cast<StateOf<void>*>(promise())->fulfil();
    delete this;
  }
  void refuse(std::exception_ptr reason) noexcept {
    item_.unlink();
    const ItemPointer item(&item_);
    fail(std::move(reason));
  }
  void cancel() noexcept override { refuse(cancellation()); }

 private:
  std::string describe() const override { return send_name; }
  const char* listed_as() const noexcept override { return send_name; }
  bool is_waiting() const noexcept override { return true; }

  ChannelItem& item_;
};

std::exception_ptr send_failure(const std::exception_ptr& error) noexcept {
  return error ? error : failure_of(EPIPE, [] { return "send to a Channel that is closed"; });
}

ChannelCore::ChannelCore(Kind kind, std::size_t capacity, GiveEnd end, Site site)
    : kind_(kind), capacity_(capacity), end_(end) {
  attach(site, false);
}

ChannelCore::~ChannelCore() {
  parked_producer = nullptr;
  receives_.start_all();
  if (door_) {
    door_->channel = nullptr;
    door_->close(nullptr);
  }
  receives_.cancel_all();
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

bool ChannelCore::closed() const noexcept { return closed_ || (door_ && door_->closed()); }

bool ChannelCore::has_room() noexcept {
  if (size_ >= capacity_ || !waiting_.empty()) receives_.start_all();
  return !closed() && waiting_.empty() && (size_ < capacity_ || receives_.next() != nullptr);
}

void ChannelCore::put(ItemPointer item) noexcept {
  Receive* receive = receives_.next();
  if (receive != nullptr && receive->give_batch == nullptr && size_ == 0) {
    item->give_to(*receive->finish());
    return update_reference();
  }
  buffer_.push_back(*item.release());
  ++size_;
  if (receive != nullptr) serve();
}

Promise<void> ChannelCore::send(ItemPointer item, const std::stop_token& stop, Site site) {
  if (is_cancelled(stop)) return cancelled_wait<void>([] { return send_name; });
  if (closed()) return Promise<void>::reject(send_failure(door_ ? door_->error() : error_));
  if (has_room()) {
    put(std::move(item));
    return taken_;
  }
  auto promise = new_promise<void>();
  new PendingSend(*item, Access::state(promise), stop, site);
  waiting_.push_back(*item.release());
  return promise;
}

void ChannelCore::receive(PromiseState& promise, const std::stop_token& stop, Site site,
                          std::size_t most, GiveBatch give) {
  set_site(site);
  receives_.add(promise, stop, site, most, give);
  if (size_ == 0) update_reference();
}

void ChannelCore::on_take_started(const QueuedWait& /*take*/) noexcept {
  serve();
  if (parked_producer != nullptr && wants_more())
    current_context->add_microtask(*std::exchange(parked_producer, nullptr));
}

void ChannelCore::serve() noexcept {
  while (true) {
    Receive* receive = receives_.next();
    if (!waiting_.empty() && (size_ < capacity_ || (size_ == 0 && receive != nullptr))) {
      admit_next();
    } else if (receive != nullptr && receive->give_batch != nullptr &&
               (size_ != 0 || (has_ended() && !error_))) {
      serve_batch(*receive);
    } else if (receive != nullptr && size_ != 0) {
      const ItemPointer item(&buffer_.pop_front());
      --size_;
      item->give_to(*receive->finish());
      if (item->remote_) door_->free_places(1);
    } else if (receive == nullptr || !has_ended()) {
      return update_reference();
    } else if (error_) {
      receive->fail(gives_error_once ? std::exchange(error_, nullptr) : error_);
    } else {
      end_(*receive->finish());
    }
  }
}

void ChannelCore::serve_batch(Receive& receive) noexcept {
  List<ChannelItem> batch;
  std::size_t count = 0;
  std::size_t remote = 0;
  for (; count < receive.most && size_ != 0; ++count, --size_) {
    remote += buffer_.front().remote_ ? 1 : 0;
    batch.push_back(buffer_.pop_front());
  }
  const GiveBatch give = receive.give_batch;
  give(*receive.finish(), batch, count);
  while (!batch.empty()) delete &batch.pop_front();
  if (remote != 0) door_->free_places(remote);
}

// Each item from another thread arrives in its own task. So a batch receive keeps waiting while the
// next post in the inbox delivers another item.
bool ChannelCore::waits_for_more(IsArrival is_arrival) const noexcept {
  const Receive* first = receives_.first();
  const Inbox& posts = current_core->mailbox->posts;
  return first != nullptr && size_ + 1 < std::min(first->most, capacity_) &&
         is_arrival != nullptr && posts.has_gathered() && is_arrival(*posts.peek().task, *door_);
}

void ChannelCore::admit_next() noexcept {
  ChannelItem& item = waiting_.front();
  if (item.send_ != nullptr && item.send_->is_cancelled()) return item.send_->cancel();
  buffer_.push_back(waiting_.pop_front());
  ++size_;
  if (item.send_ != nullptr) item.send_->accept();
}

// An item that another thread sent before the close may still be in the inbox.
bool ChannelCore::has_ended() const noexcept {
  return closed_ && waiting_.empty() && (!door_ || !attached() || door_->is_empty());
}

void ChannelCore::close(std::exception_ptr error) noexcept {
  if (std::exchange(closed_, true)) return;
  if (!waiting_.empty()) receives_.start_all();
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

void ChannelCore::arrive(ItemPointer item, IsArrival is_arrival) noexcept {
  if (item) item->remote_ = true;
  if (item && waiting_.empty() && waits_for_more(is_arrival)) {
    buffer_.push_back(*item.release());
    ++size_;
    return;
  }
  if (const Receive* first =
          item && waiting_.empty() && size_ == 0 && !closed_ ? receives_.next() : nullptr;
      first != nullptr && first->give_batch == nullptr) {
    door_->free_places(1);
    return put(std::move(item));
  }
  const std::shared_ptr<ChannelCore> keep = shared_from_this();
  item ? waiting_.push_back(*item.release()) : door_->free_places(1);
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

void AnyChannel::receive_batch(PromiseState& promise, std::size_t most, GiveBatch give,
                               const std::stop_token& stop, Site site) const {
  ChannelCore& channel = core();
  if (most == 0)
    return promise.reject(std::make_exception_ptr(
        std::invalid_argument("tickloop: receive_batch needs room for an item")));
  channel.receive(promise, stop, site, most, give);
}

void AnyChannel::close(std::exception_ptr error) const { core().close(std::move(error)); }

bool AnyChannel::closed() const { return core().closed(); }

std::size_t AnyChannel::size() const { return core().size(); }

AnyRemoteChannel AnyChannel::remote() const { return AnyRemoteChannel(core().add_remote()); }

}  // namespace tickloop::detail
