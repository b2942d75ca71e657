#include "tickloop/semaphore.hpp"

#include "core/core.hpp"
#include "inbox/inbox.hpp"
#include "sync/wait_queue.hpp"

namespace tickloop {
namespace detail {

/// Invariant: no started acquire waits while a permit is free.
class SemaphoreCore final : WaitSource, public std::enable_shared_from_this<SemaphoreCore> {
 public:
  explicit SemaphoreCore(std::size_t permits) : free_(permits) {}

  std::size_t available() noexcept {
    waits.start_all();
    return free_;
  }

  Permit take_permit() noexcept {
    --free_;
    return Permit(shared_from_this());
  }

  void release() noexcept {
    waits.start_all();
    ++free_;
    serve();
  }

  bool is_on_its_loop() const noexcept {
    return current_core != nullptr && current_core->mailbox == mailbox;
  }

  const std::shared_ptr<Mailbox> mailbox = this_core().mailbox;
  WaitQueue<> waits{*this};

 private:
  const char* wait_name() const noexcept override { return "acquire from a Semaphore"; }

  void on_take_started(const QueuedWait& /*take*/) noexcept override { serve(); }
  void serve() noexcept {
    if (QueuedWait* wait = free_ != 0 ? waits.next() : nullptr) wait->give<Permit>(take_permit());
  }

  std::size_t free_;
};

}  // namespace detail

void Permit::release() noexcept {
  std::shared_ptr<detail::SemaphoreCore> core = std::move(core_);
  if (!core) return;
  if (core->is_on_its_loop()) return core->release();
  const std::shared_ptr<detail::Mailbox> mailbox = core->mailbox;
  detail::post_persistently(mailbox->posts, [core = std::move(core)] { core->release(); }, Site());
}

Semaphore::Semaphore(std::size_t permits)
    : core_(std::make_shared<detail::SemaphoreCore>(permits)) {}

// If this is the last copy, start the unstarted acquires, which do not keep the core alive.
Semaphore::~Semaphore() {
  if (core_ && core_.use_count() == 1 && core_->is_on_its_loop()) core_->available();
}

detail::SemaphoreCore& Semaphore::core() const {
  if (!core_) detail::misuse("this Semaphore is moved from");
  if (!core_->is_on_its_loop())
    detail::wrong_thread("a Semaphore was used on a thread other than its loop's");
  return *core_;
}

Promise<Permit> Semaphore::acquire(const std::stop_token& stop, Site site) const {
  return core().waits.add_new<Permit>(stop, site);
}

std::optional<Permit> Semaphore::try_acquire() const {
  return available() != 0 ? std::optional(core_->take_permit()) : std::nullopt;
}

std::size_t Semaphore::available() const { return core().available(); }

}  // namespace tickloop
