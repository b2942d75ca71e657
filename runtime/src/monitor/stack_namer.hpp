// The thread that adds stacks to reports. Reading debug information can take a second, during which
// the loop must keep running and the watchdog must keep sampling.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "base/start_thread.hpp"
#include "inbox/inbox.hpp"
#include "monitor/published_stats.hpp"
#include "monitor/sampler.hpp"

namespace tickloop::detail {

class StackNamer {
 public:
  StackNamer(PublishedStats& stats, std::unique_ptr<ThreadSamples> thread_samples)
      : samples(std::move(thread_samples)),
        stats_(stats),
        thread_(start_thread("tickloop-stack", [this] { serve(); })) {}
  ~StackNamer() {
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    changed_.notify_all();
    thread_.join();
  }

  /// Queues `report`, to be published with the stack sampled between `from` and `until`.
  void add(Report report, Nanos from, Nanos until, Undelivered& undelivered) {
    const std::scoped_lock lock(mutex_);
    waiting_.push_back({std::move(report), from, until, &undelivered});
    changed_.notify_all();
  }
  bool is_idle() const noexcept {
    const std::scoped_lock lock(mutex_);
    return waiting_.empty();
  }
  void wait_until_idle() noexcept {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return waiting_.empty(); });
  }

  const std::unique_ptr<ThreadSamples> samples;

 private:
  struct Unfinished {
    Report report;
    Nanos from;
    Nanos until;
    Undelivered* undelivered;
  };

  void serve() {
    const PoolThread never_waits_for_room;
    for (std::unique_lock lock(mutex_);; changed_.notify_all()) {
      changed_.wait(lock, [this] { return stopping_ || !waiting_.empty(); });
      if (waiting_.empty()) return;
      Unfinished& first = waiting_.front();
      lock.unlock();
      log_failure_of([&] { samples->explain(first.report, first.from, first.until); });
      log_failure_of([&] { stats_.add_report(std::move(first.report), *first.undelivered); });
      post_persistently(stats_.mailbox->wake_ups, [] {}, Site());
      lock.lock();
      waiting_.pop_front();
    }
  }

  PublishedStats& stats_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Unfinished> waiting_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace tickloop::detail
