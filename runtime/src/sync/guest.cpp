#include "tickloop/detail/sync/guest.hpp"

#include "core/core.hpp"
#include "inbox/inbox.hpp"
#include "sync/pending_wait.hpp"

namespace tickloop::detail {

class Guest::Resource final : public LoopResource {
 public:
  Resource(std::shared_ptr<Guest> guest, const char* name, Site site)
      : guest_(std::move(guest)), name_(name) {
    attach(site, false);
    expect_outside_event();
  }

 private:
  std::string describe() const override { return name_; }
  void on_loop_destroyed() noexcept override {
    const std::unique_ptr<Resource> self(this);
    detach();
    guest_->resource_ = nullptr;
    guest_->thread_.store(nullptr, std::memory_order_relaxed);
    guest_->on_loop_ended();
  }

  std::shared_ptr<Guest> guest_;
  const char* name_;
};

void Guest::join_this_loop(const char* name, Site site) {
  mailbox_ = this_core().mailbox;
  sender_ = Sender({mailbox_, &mailbox_->posts});
  resource_ = new Resource(shared_from_this(), name, site);
  thread_.store(&current_context, std::memory_order_relaxed);
}

void Guest::tell_loop() noexcept {
  if (is_on_loop_thread()) {
    resource_->set_referenced(work_.load(std::memory_order_relaxed) != 0);
  } else if (const auto self = weak_from_this().lock();
             self && thread_.load(std::memory_order_relaxed) != nullptr) {
    const auto task = [self] {
      if (self->is_on_loop_thread()) self->tell_loop();
    };
    post_persistently(mailbox_->posts, task, Site());
  }
}

class GuestOperation::Wait final : public PendingWait, public OnLoopHeap {
 public:
  Wait(std::shared_ptr<GuestOperation> operation, PromiseState& result, const char* name,
       Site origin) noexcept
      : PendingWait(origin), operation_(std::move(operation)), name_(name) {
    begin_wait(&result, Role::active, {});
    result.watch_handles();
    current_context->add_microtask(*this);
  }
  ~Wait() override { operation_->wait_ = nullptr; }

  Producer<PromiseState> finish() noexcept {
    const std::unique_ptr<Wait> self(this);
    return end_wait();
  }
  void fail_as_cancelled() noexcept { fail(cancellation()); }

 private:
  std::string describe() const override { return name_; }
  void run() override { was_kept_ = true; }
  void cancel() noexcept override {
    if (!std::exchange(operation_->is_cancelled_, true)) operation_->on_cancel();
  }
  void drop() noexcept override { tear_down(); }
  void tear_down() noexcept override {
    abandon();
    fail_as_cancelled();
  }
  // If the promise is dropped at once and unused, the caller only wanted to start the operation, so
  // it continues. Otherwise the promise has lost a choice, or its caller is unwinding.
  void on_unheld() noexcept override {
    if (!was_kept_ && !promise()->handled() && std::uncaught_exceptions() == 0) return;
    abandon();
    delete this;
  }
  void abandon() noexcept {
    operation_->is_abandoned_.store(true, std::memory_order_relaxed);
    cancel();
  }

  std::shared_ptr<GuestOperation> operation_;
  const char* name_;
  bool was_kept_ = false;
};

bool GuestOperation::begin(PromiseState& promise, const char* name, Site site) {
  if (detail::is_cancelled({})) {
    refuse_as_cancelled(promise, [name] { return name; });
    return false;
  }
  wait_ = new Wait(shared_from_this(), promise, name, site);
  return true;
}

Producer<PromiseState> GuestOperation::end() noexcept {
  return wait_ != nullptr ? wait_->finish() : Producer<PromiseState>();
}

void GuestOperation::end_as_cancelled() noexcept {
  if (wait_ != nullptr) wait_->fail_as_cancelled();
}

}  // namespace tickloop::detail
