// The oldest chains of awaits, for snapshots. Only the loop thread can list the chains, so other
// threads send it a request.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>

#include "inbox/inbox.hpp"
#include "promise/await_tree.hpp"
#include "tickloop/monitor.hpp"

namespace tickloop::detail {

class ChainCensus {
 public:
  // Loop thread.

  bool is_wanted() const noexcept { return wanted_.load(std::memory_order_relaxed); }
  /// Lists the chains. A large program's list is reused for a while, so that listing takes at most
  /// 1% of the loop's time.
  void take(const OwnerTree& owners, TimePoint now) {
    constexpr std::size_t most_chains = 20;
    const OnExit answer([this] {
      const std::scoped_lock lock(mutex_);
      wanted_.store(false, std::memory_order_relaxed);
      answered_.notify_all();
    });
    if (now < reused_until_) return;
    AwaitTree tree = await_tree(owners, now, most_chains);
    if (tree.work_visited > 1000)
      reused_until_ = later(now, static_cast<std::int64_t>(tree.work_visited) * 20us);
    const std::scoped_lock lock(mutex_);
    std::swap(tree_, tree);
  }
  /// The loop will answer no more requests.
  void close() noexcept {
    const std::scoped_lock lock(mutex_);
    tree_ = {};
    is_closed_ = true;
    answered_.notify_all();
  }

  // Any thread.

  /// Does not wait for a loop that has yet to answer an earlier request.
  void request(Inbox& wake_ups) {
    if (wanted_.exchange(true, std::memory_order_relaxed)) return;
    wake_ups.post(TaskInit([] {}), Site(), Admission::ignore_close);
    std::unique_lock lock(mutex_);
    answered_.wait_for(lock, 20ms, [this] { return !is_wanted() || is_closed_; });
  }
  void show_in(Snapshot& snapshot) const {
    const std::scoped_lock lock(mutex_);
    snapshot.oldest_chains = tree_.chains;
    snapshot.chain_count = tree_.paths;
  }

 private:
  TimePoint reused_until_;
  std::atomic<bool> wanted_{false};
  mutable std::mutex mutex_;
  std::condition_variable answered_;
  AwaitTree tree_;
  bool is_closed_ = false;
};

}  // namespace tickloop::detail
