#include "tickloop/semaphore.hpp"

#include "core/core.hpp"
#include "inbox/inbox.hpp"
#include "sync/wait_queue.hpp"

namespace tickloop {
namespace detail {

/// Nobody waits while a permit is free.
class SemaphoreCore final : WaitSource, public std::enable_shared_from_this<SemaphoreCore> {
 public:
  explicit SemaphoreCore(std::size_t permits) : free(permits) {}

  Promise<Permit> acquire(const std::stop_token& stop, Site site) {
    if (stop.stop_requested()) return cancelled_at_once<Permit>([this] { return describe_wait(); });
    if (free != 0) return Promise<Permit>::resolve(take_permit());
    waits_.next();  // Clears away those that were given up on.
    return waits_.add_new<Permit>(stop, site);
  }

  Permit take_permit() noexcept {
    --free;
    return Permit(shared_from_this());
  }

  void release() noexcept {
    QueuedWait* wait = waits_.next();
    ++free;
    if (wait != nullptr) wait->give<Permit>(take_permit());
  }

  bool is_on_its_loop() const noexcept {
    return current_core != nullptr && current_core->mailbox == mailbox;
  }

  const std::shared_ptr<Mailbox> mailbox = this_core().mailbox;
  std::size_t free;

 private:
  std::string describe_wait() const override { return wait_name(); }
  const char* wait_name() const noexcept override { return "acquire from a Semaphore"; }

  WaitQueue<> waits_{*this};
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

detail::SemaphoreCore& Semaphore::core() const {
  if (!core_) detail::misuse("this Semaphore is moved from");
  if (!core_->is_on_its_loop())
    detail::wrong_thread("a Semaphore was used on a thread other than its loop's");
  return *core_;
}

Promise<Permit> Semaphore::acquire(const std::stop_token& stop, Site site) const {
  return core().acquire(stop, site);
}

std::optional<Permit> Semaphore::try_acquire() const {
  return available() != 0 ? std::optional(core_->take_permit()) : std::nullopt;
}

std::size_t Semaphore::available() const { return core().free; }

}  // namespace tickloop
