// Looks a name up on the pool, once for all concurrent callers. Loop thread only.
#pragma once

#include "pool/io_core.hpp"
#include "system/endpoint.hpp"

namespace tickloop::detail {

/// A running lookup cannot be interrupted. If all its callers cancel, it stays for the next caller.
class SharedLookup final : public PoolJob, WaitSource {
 public:
  /// The endpoints have no port. `what` is the caller's operation, for errors.
  static Promise<std::vector<Endpoint>> start(IoCore& io, const std::string& name, std::string what,
                                              const std::stop_token& stop, Site site) {
    if (detail::is_cancelled(stop))
      return cancelled_wait<std::vector<Endpoint>>([&] { return what; });
    if (!io.lookups.contains(name))
      io.submit(std::make_unique<SharedLookup>(io, name, what), PoolLane::files, nullptr, {}, site);
    auto& lookup = static_cast<SharedLookup&>(*io.lookups.at(name));
    lookup.set_referenced(true);
    return lookup.waits_.add_new<std::vector<Endpoint>>(stop, site, std::move(what));
  }

  SharedLookup(IoCore& io, std::string name, std::string what)
      : io_(io), name_(std::move(name)), what_(std::move(what)) {}

  std::string describe() const override { return what_; }

 private:
  struct Wait final : QueuedWait {
    Wait(Site origin, std::string operation) noexcept
        : QueuedWait(origin), what(std::move(operation)) {}
    std::string describe() const override { return what; }

    std::string what;
  };

  std::string describe_wait() const override { return describe(); }
  bool looks_up_a_name() const noexcept override { return true; }
  void join_queues() override { io_.lookups[name_] = this; }

  void work() override {
    mark_waiting_outside();
    found_ = look_up({name_}, false);
  }

  void settle(const std::exception_ptr& reason) override {
    io_.lookups.erase(name_);
    is_settled_ = true;
    while (Wait* wait = waits_.next()) {
      if (reason) {
        wait->fail(reason);
      } else if (found_.error != 0) {
        wait->fail(
            failure_of(found_.error, [&] { return wait->what + ": " + found_.explanation; }));
      } else {
        wait->give<std::vector<Endpoint>>(found_.endpoints);
      }
    }
  }

  void on_wait_withdrawn() noexcept override {
    if (!waits_.empty() || is_settled_) return;
    running() ? set_referenced(false) : cancel();
  }

  IoCore& io_;
  const std::string name_;
  /// The first caller's operation.
  const std::string what_;
  Lookup found_;
  bool is_settled_ = false;
  WaitQueue<Wait> waits_{*this, AnyWaitQueue::Kind::plain};
};

}  // namespace tickloop::detail
