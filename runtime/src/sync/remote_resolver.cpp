#include "tickloop/remote_resolver.hpp"

#include <array>
#include <atomic>
#include <future>

#include "core/core.hpp"
#include "inbox/inbox.hpp"

namespace tickloop::detail {

namespace {

class BrokenPromise final : public std::future_error {
 public:
  BrokenPromise(RemoteUse use, Site site)
      : future_error(std::future_errc::broken_promise),
        message_((use == RemoteUse::call
                      ? "the loop closed, or dropped the work, before it answered the call at " +
                            to_string(site)
                      : "the RemoteResolver made at " + to_string(site) + " was dropped unused") +
                 ": " + code().message()) {}

  const char* what() const noexcept override { return message_.what(); }

 private:
  /// Unlike a string, it can be copied without throwing.
  std::runtime_error message_;
};

/// The loop's end of a remote resolver. It keeps the loop running, and itself alive, until the
/// promise has settled.
class LoopEnd final : public LoopResource {
 public:
  static std::shared_ptr<LoopEnd> make(PromiseState& promise, RemoteUse use, Site site) {
    auto made = std::make_shared<LoopEnd>();
    made->use_ = use;
    made->attach(site, true);
    made->expect_outside_event();
    made->promise_ = Producer<PromiseState>(&promise);
    return made->self_ = made;
  }

  /// `outcome` is null if the last resolver was dropped unused.
  void settle(RemoteOutcome* outcome) {
    const OnExit end([this] { on_loop_destroyed(); });
    if (promise_.get() == nullptr) return;
    if (outcome != nullptr) {
      outcome->settle(*promise_);
    } else if (use_ == RemoteUse::call || promise_->has_handles()) {
      promise_->reject(std::make_exception_ptr(BrokenPromise(use_, site())));
    }
  }

  std::string describe() const override {
    constexpr std::array names{"RemoteResolver", "call to another loop",
                               "send to a remote Channel"};
    return names.at(static_cast<std::size_t>(use_));
  }

 private:
  void on_loop_destroyed() noexcept override {
    const std::shared_ptr<LoopEnd> keep = std::move(self_);
    detach();
    promise_.reset();
  }

  RemoteUse use_{};
  Producer<PromiseState> promise_;
  std::shared_ptr<LoopEnd> self_;
};

}  // namespace

class RemotePromise {
 public:
  RemotePromise(PromiseState& promise, RemoteUse use, Site site)
      : mailbox_(this_core().mailbox), end_(LoopEnd::make(promise, use, site)) {}
  RemotePromise(const RemotePromise&) = delete;
  RemotePromise& operator=(const RemotePromise&) = delete;
  ~RemotePromise() { settle(nullptr); }

  void settle(std::unique_ptr<RemoteOutcome> outcome) noexcept {
    if (settled_.exchange(true, std::memory_order_relaxed)) return;
    auto task = [end = end_, outcome = std::move(outcome)] { end->settle(outcome.get()); };
    // The task may destroy the last resolver before the post has returned.
    post_persistently(std::shared_ptr(mailbox_)->posts, std::move(task), end_->site());
  }

 private:
  std::shared_ptr<Mailbox> mailbox_;
  std::shared_ptr<LoopEnd> end_;
  std::atomic<bool> settled_{false};
};

std::shared_ptr<RemotePromise> make_remote_promise(PromiseState& promise, RemoteUse use,
                                                   Site site) {
  return std::make_shared<RemotePromise>(promise, use, site);
}

void settle_remotely(RemotePromise* promise, std::unique_ptr<RemoteOutcome> outcome) {
  if (promise == nullptr) misuse("this RemoteResolver is empty or moved from");
  promise->settle(std::move(outcome));
}

}  // namespace tickloop::detail
