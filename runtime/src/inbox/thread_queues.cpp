// Each thread's list of its queues.
#include <pthread.h>

#include <array>
#include <bit>
#include <mutex>
#include <optional>
#include <system_error>
#include <unordered_map>
#include <utility>

#include "base/process.hpp"
#include "inbox/inbox.hpp"

namespace tickloop::detail {

[[gnu::tls_model("initial-exec")]] constinit thread_local RecentQueue recent_queue;

namespace {

/// A thread's claim on one queue.
class QueueClaim {
 public:
  QueueClaim(std::shared_ptr<Inbox> inbox, ProducerQueue& queue) noexcept
      : inbox_(std::move(inbox)), queue_(queue) {}
  QueueClaim(const QueueClaim&) = delete;
  QueueClaim& operator=(const QueueClaim&) = delete;
  ~QueueClaim() {
    if (recent_queue.queue == &queue_) recent_queue = {};
    inbox_->leave(queue_);
  }

  ProducerQueue& queue() const noexcept { return queue_; }
  bool useless() const noexcept { return inbox_->abandoned() && !queue_.in_use; }

 private:
  std::shared_ptr<Inbox> inbox_;
  ProducerQueue& queue_;
};

struct ThreadQueues : Link {
  std::unordered_map<const Inbox*, QueueClaim> by_inbox;
  std::size_t size_after_sweep = 0;
};

[[gnu::tls_model("initial-exec")]] constinit thread_local ThreadQueues* own_queues = nullptr;

/// Every thread that has queues. It is never destroyed, because threads may post during `exit`.
struct Registry {
  std::mutex mutex;
  List<ThreadQueues> threads;
  /// A key's destructor runs after those of `thread_local` objects, which may still post.
  std::optional<pthread_key_t> key;
};

Registry& registry() noexcept {
  alignas(Registry) static std::array<std::byte, sizeof(Registry)> room;
  static auto* const instance = ::new (room.data()) Registry;
  return *instance;
}

ThreadQueues& register_thread() {
  auto queues = std::make_unique<ThreadQueues>();
  Registry& all = registry();
  const std::scoped_lock lock(all.mutex);
  if (!all.key) {
    pthread_key_t key{};
    if (const int error = pthread_key_create(&key, [](void* /*value*/) { retire_queues(); }))
      throw std::system_error(error, std::generic_category(), "tickloop: pthread_key_create");
    all.key = key;
  }
  if (pthread_setspecific(*all.key, queues.get()) != 0) throw std::bad_alloc();
  all.threads.push_back(*queues);
  return *queues.release();
}

// Deletes the key when a plugin is unloaded, since the key's destructor would outlive its code. The
// priority makes this run after the destructors of the plugin's static objects.
[[gnu::destructor(101)]] void forget_all_threads() noexcept {
  Registry& all = registry();
  if (process_is_exiting() || !all.key) return;
  pthread_key_delete(*all.key);
  own_queues = nullptr;
  while (!all.threads.empty()) delete &all.threads.pop_front();
}

}  // namespace

ProducerQueue* find_queue(const Inbox& inbox) noexcept {
  if (recent_queue.inbox == &inbox) return recent_queue.queue;
  if (own_queues == nullptr) return nullptr;
  const auto found = own_queues->by_inbox.find(&inbox);
  return found != own_queues->by_inbox.end() ? &found->second.queue() : nullptr;
}

void remember_queue(std::shared_ptr<Inbox> inbox, ProducerQueue& queue) {
  if (own_queues == nullptr) own_queues = &register_thread();
  if (own_queues->by_inbox.size() > 2 * own_queues->size_after_sweep) forget_abandoned_queues();
  // Grow the table first: nothing may fail once the claim exists, or the queue is released twice.
  own_queues->by_inbox.reserve(std::bit_ceil(own_queues->by_inbox.size() + 1));
  const Inbox* key = inbox.get();
  own_queues->by_inbox.try_emplace(key, std::move(inbox), queue);
}

void retire_queues() noexcept {
  const std::unique_ptr<ThreadQueues> queues(std::exchange(own_queues, nullptr));
  if (!queues) return;
  const std::scoped_lock lock(registry().mutex);
  queues->unlink();
}

void forget_abandoned_queues() noexcept {
  if (own_queues == nullptr) return;
  std::erase_if(own_queues->by_inbox, [](const auto& entry) { return entry.second.useless(); });
  own_queues->size_after_sweep = own_queues->by_inbox.size();
}

}  // namespace tickloop::detail
