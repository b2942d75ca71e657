#include "inbox/thread_lanes.hpp"

#include <pthread.h>

#include <system_error>
#include <utility>

#include "tickloop/detail/inbox.hpp"
#include "tickloop/detail/lane.hpp"

namespace tickloop::detail {

[[gnu::tls_model("initial-exec")]] constinit thread_local RecentLane recent_lane;

namespace {

struct Entry {
  std::shared_ptr<const Inbox> inbox;
  Lane* lane;
  Entry* next;
};

[[gnu::tls_model("initial-exec")]] constinit thread_local Entry* entries = nullptr;

void remove(Entry*& link) noexcept {
  const std::unique_ptr<Entry> entry(std::exchange(link, link->next));
  if (recent_lane.lane == entry->lane) recent_lane = {};
  entry->lane->retire();
}

// A key's destructor runs after those of `thread_local` objects, which may still post.
void retire_at_thread_exit() {
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    const int error = pthread_key_create(&made, [](void* /*value*/) { retire_lanes(); });
    if (error != 0)
      throw std::system_error(error, std::generic_category(), "tickloop: pthread_key_create");
    return made;
  }();
  if (pthread_setspecific(key, &key) != 0) throw std::bad_alloc();
}

}  // namespace

Lane* find_lane(const Inbox& inbox) noexcept {
  for (const Entry* entry = entries; entry != nullptr; entry = entry->next) {
    if (entry->inbox.get() == &inbox) return entry->lane;
  }
  return nullptr;
}

void remember_lane(std::shared_ptr<const Inbox> inbox, Lane& lane) {
  forget_abandoned_lanes();
  retire_at_thread_exit();
  entries = new Entry{std::move(inbox), &lane, entries};
}

void retire_lanes() noexcept {
  while (entries != nullptr) remove(entries);
}

void forget_abandoned_lanes() noexcept {
  for (Entry** link = &entries; *link != nullptr;) {
    if ((*link)->inbox->abandoned() && !(*link)->lane->in_use) {
      remove(*link);
    } else {
      link = &(*link)->next;
    }
  }
}

}  // namespace tickloop::detail
