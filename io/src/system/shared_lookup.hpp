// Looks a name up on the pool, once for all who ask meanwhile. Loop thread only.
#pragma once

#include "pool/io_core.hpp"
#include "system/connector.hpp"

namespace tickloop::detail {

/// A look-up cannot be interrupted. One that everybody has given up on stays for the next to ask.
class SharedLookup final : public PoolJob, WaitSource {
 public:
  /// The endpoints have no port.
  static Promise<Lookup> start(IoCore& io, const Address& address, const std::stop_token& stop,
                               Site site) {
    if (detail::is_cancelled(stop))
      return cancelled_wait<Lookup>([&] { return connecting_to(address); });
    if (!io.lookups.contains(address.host))
      io.submit(std::make_unique<SharedLookup>(io, address), PoolLane::files, nullptr, {}, site);
    auto& lookup = static_cast<SharedLookup&>(*io.lookups.at(address.host));
    lookup.set_referenced(true);
    return lookup.waits_.add_new<Lookup>(stop, site);
  }

  SharedLookup(IoCore& io, Address address) : io_(io), address_(std::move(address)) {}

  std::string describe() const override { return connecting_to(address_); }

 private:
  std::string describe_wait() const override { return describe(); }
  bool looks_up_a_name() const noexcept override { return true; }
  void join_queues() override { io_.lookups[address_.host] = this; }

  void work() override {
    mark_waiting_outside();
    found_ = look_up({address_.host}, false);
  }

  void settle(const std::exception_ptr& reason) override {
    io_.lookups.erase(address_.host);
    is_settled_ = true;
    while (QueuedWait* wait = reason ? nullptr : waits_.next()) wait->give<Lookup>(found_);
    while (QueuedWait* wait = waits_.next()) wait->fail(reason);
  }

  void on_wait_withdrawn() noexcept override {
    if (!waits_.empty() || is_settled_) return;
    running() ? set_referenced(false) : cancel();
  }

  IoCore& io_;
  const Address address_;
  Lookup found_;
  bool is_settled_ = false;
  WaitQueue<> waits_{*this, AnyWaitQueue::Kind::plain};
};

}  // namespace tickloop::detail
