#include "inbox/thread_lanes.hpp"

#include <pthread.h>

#include <bit>
#include <mutex>
#include <optional>
#include <system_error>
#include <unordered_map>
#include <utility>

#include "tickloop/detail/inbox.hpp"
#include "tickloop/detail/process.hpp"

namespace tickloop::detail {

[[gnu::tls_model("initial-exec")]] constinit thread_local RecentLane recent_lane;

namespace {

/// A thread's claim on one lane.
class Tenancy {
 public:
  Tenancy(std::shared_ptr<Inbox> inbox, Lane& lane) noexcept
      : inbox_(std::move(inbox)), lane_(lane) {}
  Tenancy(const Tenancy&) = delete;
  Tenancy& operator=(const Tenancy&) = delete;
  ~Tenancy() {
    if (recent_lane.lane == &lane_) recent_lane = {};
    inbox_->leave(lane_);
  }

  [[nodiscard]] Lane& lane() const noexcept { return lane_; }
  [[nodiscard]] bool useless() const noexcept { return inbox_->abandoned() && !lane_.in_use; }

 private:
  std::shared_ptr<Inbox> inbox_;
  Lane& lane_;
};

struct ThreadLanes : Link {
  std::unordered_map<const Inbox*, Tenancy> by_inbox;
  std::size_t size_after_sweep = 0;
};

[[gnu::tls_model("initial-exec")]] constinit thread_local ThreadLanes* own_lanes = nullptr;

/// Every thread that has lanes. It has no destructor, because threads may post during `exit`.
struct Registry {
  std::mutex mutex;
  List<ThreadLanes> threads;
  /// A key's destructor runs after those of `thread_local` objects, which may still post.
  std::optional<pthread_key_t> key;
};

Registry& registry() noexcept {
  static Registry instance;
  return instance;
}

ThreadLanes& register_thread() {
  auto lanes = std::make_unique<ThreadLanes>();
  Registry& all = registry();
  const std::scoped_lock lock(all.mutex);
  if (!all.key) {
    pthread_key_t key{};
    if (const int error = pthread_key_create(&key, [](void* /*value*/) { retire_lanes(); }))
      throw std::system_error(error, std::generic_category(), "tickloop: pthread_key_create");
    all.key = key;
  }
  if (pthread_setspecific(*all.key, lanes.get()) != 0) throw std::bad_alloc();
  all.threads.push_back(*lanes);
  return *lanes.release();
}

// When a plugin is unloaded, the key's destructor would outlive its code. The priority puts this
// after the destructors of the plugin's static objects.
[[gnu::destructor(101)]] void forget_all_threads() noexcept {
  Registry& all = registry();
  if (process_is_exiting() || !all.key) return;
  pthread_key_delete(*all.key);
  own_lanes = nullptr;
  while (!all.threads.empty()) delete &all.threads.pop_front();
}

}  // namespace

Lane* find_lane(const Inbox& inbox) noexcept {
  if (recent_lane.inbox == &inbox) return recent_lane.lane;
  if (own_lanes == nullptr) return nullptr;
  const auto found = own_lanes->by_inbox.find(&inbox);
  return found != own_lanes->by_inbox.end() ? &found->second.lane() : nullptr;
}

void remember_lane(std::shared_ptr<Inbox> inbox, Lane& lane) {
  if (own_lanes == nullptr) own_lanes = &register_thread();
  if (own_lanes->by_inbox.size() > 2 * own_lanes->size_after_sweep) forget_abandoned_lanes();
  // The table grows first, so that nothing fails once there is a tenancy to give the lane back.
  own_lanes->by_inbox.reserve(std::bit_ceil(own_lanes->by_inbox.size() + 1));
  const Inbox* key = inbox.get();
  own_lanes->by_inbox.try_emplace(key, std::move(inbox), lane);
}

void retire_lanes() noexcept {
  const std::unique_ptr<ThreadLanes> lanes(std::exchange(own_lanes, nullptr));
  if (!lanes) return;
  const std::scoped_lock lock(registry().mutex);
  lanes->unlink();
}

void forget_abandoned_lanes() noexcept {
  if (own_lanes == nullptr) return;
  std::erase_if(own_lanes->by_inbox, [](const auto& entry) { return entry.second.useless(); });
  own_lanes->size_after_sweep = own_lanes->by_inbox.size();
}

}  // namespace tickloop::detail
