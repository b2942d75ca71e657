// A channel's items and those who wait for them. Loop thread only.
#pragma once

#include <map>
#include <memory>

#include "core/resource.hpp"
#include "sync/wait_queue.hpp"
#include "tickloop/detail/sync/any_channel.hpp"

namespace tickloop::detail {

class ChannelCore final : public LoopResource,
                          WaitSource,
                          public std::enable_shared_from_this<ChannelCore> {
 public:
  /// A generator's error is given once, and then its end.
  enum class Kind : std::uint8_t { channel, generator };

  ChannelCore(Kind kind, std::size_t capacity, GiveEnd end, Site site);
  ~ChannelCore();

  Promise<void> send(ItemPointer item, const std::stop_token& stop, Site site);
  bool has_room() noexcept;
  void put(ItemPointer item) noexcept;
  void receive(PromiseState& promise, const std::stop_token& stop, Site site);
  bool has_receiver() noexcept { return receives_.next() != nullptr; }
  void close(std::exception_ptr error) noexcept;
  bool closed() const noexcept;
  std::size_t size() const noexcept { return size_; }

  /// Gives what the copies of one `RemoteChannel` share.
  std::shared_ptr<ChannelDoor> add_remote();
  /// `item` is null if its sender could not make it.
  void arrive(ItemPointer item) noexcept;

 private:
  friend class ChannelItem;
  friend class PendingSend;

  std::string describe() const override { return describe_wait(); }
  void on_loop_destroyed() noexcept override;
  std::string describe_wait() const override;
  const char* wait_name() const noexcept override;
  void on_wait_withdrawn() noexcept override { update_reference(); }

  void serve(bool despite_loans = false) noexcept;
  void serve_despite_loans() noexcept { shared_from_this()->serve(true); }
  void admit_next() noexcept;
  void lend_next(PromiseState& receive) noexcept;
  void lend(ItemPointer item, PromiseState& receive) noexcept;
  bool has_ended() const noexcept;
  void give_end(PromiseState& receive) noexcept;
  void take_back(ItemPointer item, void* unseen) noexcept;
  void update_reference() noexcept { set_referenced(remotes_ != 0 && !receives_.empty()); }

  const Kind kind_;
  const std::size_t capacity_;
  const GiveEnd end_;
  /// The result of every send that does not have to wait.
  Promise<void> taken_ = Promise<void>::resolve();
  /// What can be received, in order. Items that came back may take it past the capacity.
  List<ChannelItem> buffer_;
  /// Those that came back and do not belong at its front, by number.
  std::map<std::uint64_t, ItemPointer> returned_;
  std::size_t size_ = 0;
  /// Behind those, the items of sends that wait, and those from other threads.
  List<ChannelItem> waiting_;
  List<ChannelItem> lent_;
  std::uint64_t admitted_ = 0;
  WaitQueue<> receives_{*this};
  /// A last item that is on loan may be losing a race, so the end waits until the checkpoint is
  /// over.
  MemberMicrotask<ChannelCore, &ChannelCore::serve_despite_loans> after_races_{*this, Site()};
  /// The `next` that was given a generator's error.
  Handle<PromiseState> failed_next_;
  bool closed_ = false;
  std::exception_ptr error_;
  std::shared_ptr<ChannelDoor> door_;
  std::size_t remotes_ = 0;
};

/// Why a send to a closed channel fails. `error` is what it was closed with, or null.
std::exception_ptr send_failure(const std::exception_ptr& error) noexcept;
inline constexpr const char* send_name = "send to a Channel";

}  // namespace tickloop::detail
