// A channel's items, and the sends and receives that wait. Loop thread only.
#pragma once

#include <memory>

#include "core/resource.hpp"
#include "sync/wait_queue.hpp"
#include "tickloop/detail/sync/any_channel.hpp"

namespace tickloop::detail {

class ChannelCore final : public LoopResource,
                          WaitSource,
                          public std::enable_shared_from_this<ChannelCore> {
 public:
  enum class Kind : std::uint8_t { channel, generator };

  ChannelCore(Kind kind, std::size_t capacity, GiveEnd end, Site site);
  ~ChannelCore();

  Promise<void> send(ItemPointer item, const std::stop_token& stop, Site site);
  bool has_room() noexcept;
  void put(ItemPointer item) noexcept;
  /// If `give` is not null, receives a batch of up to `most` items.
  void receive(PromiseState& promise, const std::stop_token& stop, Site site, std::size_t most = 1,
               GiveBatch give = nullptr);
  /// Whether there are more pending receives than buffered items.
  bool wants_more() const noexcept { return receives_.size() > size_; }
  void for_each_receive(const std::function<void(Work*)>& visit) const {
    receives_.for_each(visit);
  }
  void close(std::exception_ptr error) noexcept;
  bool closed() const noexcept;
  std::size_t size() noexcept {
    receives_.start_all();
    return size_;
  }

  /// Returns the pointer that the copies of one `RemoteChannel` share.
  std::shared_ptr<ChannelDoor> add_remote();
  /// Accepts an item from another thread. `item` is null if the sender could not construct it.
  void arrive(ItemPointer item, IsArrival is_arrival = nullptr) noexcept;

  /// A generator's coroutine while it is suspended because no receive wants an item. Otherwise
  /// null.
  Microtask* parked_producer = nullptr;
  /// True for a generator that threw: one receive gets the exception, and later ones get the end.
  bool gives_error_once = false;

 private:
  struct Receive final : QueuedWait {
    Receive(Site origin, std::size_t limit, GiveBatch give) noexcept
        : QueuedWait(origin), most(limit), give_batch(give) {}

    const std::size_t most;
    const GiveBatch give_batch;
  };

  std::string describe() const override { return describe_wait(); }
  void on_loop_destroyed() noexcept override;
  const char* wait_name() const noexcept override;
  bool is_fed_by_an_owner() const noexcept override { return kind_ == Kind::generator; }
  void on_wait_withdrawn() noexcept override { update_reference(); }

  void on_take_started(const QueuedWait& take) noexcept override;
  void serve() noexcept;
  void serve_batch(Receive& receive) noexcept;
  bool waits_for_more(IsArrival is_arrival) const noexcept;
  void admit_next() noexcept;
  bool has_ended() const noexcept;
  void update_reference() noexcept { set_referenced(remotes_ != 0 && !receives_.empty()); }

  const Kind kind_;
  const std::size_t capacity_;
  const GiveEnd end_;
  /// The result of every send that does not have to wait.
  Promise<void> taken_ = Promise<void>::resolve();
  /// The items that can be received, in order.
  List<ChannelItem> buffer_;
  std::size_t size_ = 0;
  /// The items queued behind `buffer_`: from sends that wait for room, and from other threads.
  List<ChannelItem> waiting_;
  WaitQueue<Receive> receives_{*this};
  bool closed_ = false;
  std::exception_ptr error_;
  std::shared_ptr<ChannelDoor> door_;
  std::size_t remotes_ = 0;
};

/// Returns the error for a send to a closed channel. `error` is the one passed to `close`, or null.
std::exception_ptr send_failure(const std::exception_ptr& error) noexcept;
inline constexpr const char* send_name = "send to a Channel";

}  // namespace tickloop::detail
